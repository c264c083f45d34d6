//! A message that is a hub's answer to one that we sent belongs to whoever sent that.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::{AnswerPaths, TypeMatch};
use gridpost_domain::{Code, HubVerdict, MessageId, NamespaceId, Problem, Quoted, ResolvedNamespace, shorten};
use gridpost_ledger::{HubAnswer, MatchedAnswer};
use gridpost_market::Parties;
use gridpost_market::answers::{ALREADY_HAD, reasons_at};
use gridpost_market::quotes::{Quote, quotes_at};
use gridpost_xml::{Payload, Tree, Unwrapped, XPaths};

use crate::case::Case;
use crate::namespace::Resolution;
use crate::outcome::Stop;
use crate::values::misconfigured;

/// What a document says of the messages that we sent.
#[derive(Default)]
struct Matches {
    /// One for each message.
    found: BTreeMap<MessageId, MatchedAnswer>,
    /// The first that is about no message of ours.
    stray: Option<HubAnswer>,
}

pub(crate) struct AnswerOwner<'t> {
    pub resolution: Result<Resolution<'t>, Stop>,
    /// They settle their documents even where the answer itself has no owner.
    pub answers: Vec<MatchedAnswer>,
    /// It answers a document of another namespace than the polled one.
    pub is_shared: bool,
}

/// `None` for an ordinary message.
pub(crate) fn answer_paths<'a>(tree: &Tree<'_>, found: TypeMatch<'a>) -> Result<Option<&'a AnswerPaths>, Problem> {
    let Some(paths) = &found.version.answers else { return Ok(None) };
    let Some(when) = &paths.when else { return Ok(Some(paths)) };
    let is_answer = XPaths::new(&found.version.xml_namespaces).is_true(tree, when).map_err(misconfigured)?;
    Ok(is_answer.then_some(paths))
}

impl Case<'_> {
    pub(crate) async fn resolve_answer(
        &self,
        document: &Unwrapped<'_>,
        tree: &Tree<'_>,
        found: TypeMatch<'_>,
        paths: &AnswerPaths,
    ) -> Result<AnswerOwner<'static>, Stop> {
        let Matches { found: matched, stray } = match self.read_answers(document, tree, found, paths) {
            Ok(answers) => self.find_subjects(answers).await?,
            Err(problem) => {
                return Ok(AnswerOwner { resolution: Err(Stop::Fail(problem)), answers: Vec::new(), is_shared: false });
            }
        };
        let senders: BTreeSet<&NamespaceId> = matched.values().map(|matched| &matched.sender).collect();
        let resolution = self.owner_among(&senders, stray.as_ref());
        let is_shared = resolution.is_err() && senders.iter().any(|sender| **sender != self.message.polled().0);
        Ok(AnswerOwner { resolution, answers: matched.into_values().collect(), is_shared })
    }

    fn owner_among(
        &self,
        senders: &BTreeSet<&NamespaceId>,
        stray: Option<&HubAnswer>,
    ) -> Result<Resolution<'static>, Stop> {
        let message = self.message;
        let resolved = |namespace: &NamespaceId, reason: &str| {
            Ok(Resolution::Resolved(ResolvedNamespace(namespace.clone()), reason.to_owned()))
        };
        let chosen = message.choice().map(|choice| &choice.namespace).or(message.replayed_from());
        if senders.len() == 1
            && stray.is_none()
            && let Some(&sender) = senders.first()
            && chosen.is_none_or(|chosen| chosen == sender)
        {
            return resolved(sender, "it sent the document that this answers");
        }
        if let Some(chosen) = chosen {
            return resolved(chosen, "an operator chose it");
        }
        let Some(stray) = stray else {
            let detail = "it answers documents of several namespaces, each of which has been given its verdict";
            return Err(Stop::Fail(Problem::new(Code::MixedDatasources, detail)));
        };
        let quoted = quoted_ids_in(stray);
        if self.lookups.is_for_an_operator() {
            let reason = format!("only a stack knows who sent the document, which is {}: {quoted}", stray.verdict);
            return resolved(&message.polled().0, &reason);
        }
        let over = message.hub().map_or("a submitter".to_owned(), |hub| hub.connection.to_string());
        let detail = format!("it came from {over}, where no one namespace has sent {quoted}");
        Err(Stop::Fail(Problem::new(Code::UnmatchedAnswer, detail)))
    }

    /// A message is refused if any of its series is.
    async fn find_subjects(&self, answers: Vec<HubAnswer>) -> Result<Matches, Stop> {
        let mut matches = Matches::default();
        for answer in answers {
            // A replay of one that has been matched settles nothing again.
            let subject = match self.message.answer_to() {
                Some(_) => None,
                None => self.lookups.subject_of(&answer, self.message).await?,
            };
            let Some(subject) = subject else {
                matches.stray.get_or_insert(answer);
                continue;
            };
            match matches.found.get_mut(&subject.id()) {
                Some(_) if answer.verdict == HubVerdict::Accepted => {}
                Some(earlier) if earlier.answer.verdict == HubVerdict::Refused => {
                    earlier.answer.reasons.merge(&answer.reasons)
                }
                _ => {
                    matches.found.insert(subject.id(), MatchedAnswer { sender: subject.namespace().clone(), answer });
                }
            }
        }
        Ok(matches)
    }

    /// One for each id that it quotes, and at least one.
    fn read_answers(
        &self,
        document: &Unwrapped<'_>,
        tree: &Tree<'_>,
        found: TypeMatch<'_>,
        paths: &AnswerPaths,
    ) -> Result<Vec<HubAnswer>, Problem> {
        let xpaths = XPaths::new(&found.version.xml_namespaces);
        let quotes = match &paths.reference {
            Some(path) => quotes_at(tree, &xpaths, path)?,
            None => Vec::new(),
        };
        let parties = Parties::read(self.payload);
        let mut addressees = Vec::new();
        for (id, namespace) in &self.config.namespaces {
            if namespace.source_ean.as_ref().is_some_and(|ean| Some(ean.as_str()) == parties.receiver.id.as_deref()) {
                addressees.push(id.clone());
            }
        }
        let as_listed = || self.message.hub()?.correlation_id.clone();
        // One header cannot be about several documents.
        let correlation_id =
            if quotes.len() < 2 { document.addressing().correlation_id.clone().or_else(as_listed) } else { None };

        let read = |text: &str, tree: &Tree<'_>, quote: Option<&Quote>| {
            let is_accepted = xpaths.is_true(tree, &paths.accepted_when).map_err(misconfigured)?;
            let reasons =
                paths.reasons.as_ref().map(|it| reasons_at(tree, &xpaths, it)).transpose().map_err(misconfigured)?;
            Ok(HubAnswer {
                correlation_id: correlation_id.clone(),
                reference: quote.map(|quote| quote.id.clone()),
                quoted: quote.map_or(Quoted::Document, |quote| quote.of),
                revision: parties.received_revision.clone(),
                addressees: addressees.clone(),
                fingerprint: tree.fingerprint(),
                verdict: if is_accepted { HubVerdict::Accepted } else { HubVerdict::Refused },
                is_plain_refusal: !is_accepted && reasons.as_ref().is_none_or(|reasons| !reasons.is_empty()),
                reasons: reasons.unwrap_or_default(),
                says_repeated: !is_accepted && text.contains(ALREADY_HAD),
            })
        };
        if quotes.is_empty() {
            return Ok(vec![read(document.element(), tree, None)?]);
        }
        let read_own = |quote: &Quote| match &quote.excerpt {
            Some(excerpt) => read(excerpt, &Unwrapped::of(Payload::new(excerpt.as_bytes()))?.parse()?, Some(quote)),
            None => read(document.element(), tree, Some(quote)),
        };
        quotes.iter().map(read_own).collect()
    }
}

fn quoted_ids_in(answer: &HubAnswer) -> String {
    let shown = |id: &Option<String>| id.as_ref().map_or("none".to_owned(), |id| format!("`{}`", shorten(id, 80)));
    let revision = answer.revision.as_ref().map(|it| format!(" in revision {}", shorten(it, 10))).unwrap_or_default();
    format!("the correlation id {} or the mRID {}{revision}", shown(&answer.correlation_id), shown(&answer.reference))
}
