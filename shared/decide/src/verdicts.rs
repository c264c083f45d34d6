//! A message that is a hub's verdict on one that we sent belongs to whoever sent that.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::{AnswerPaths, TypeMatch};
use gridpost_domain::{AnswerState, Code, MessageId, NamespaceId, Problem, Quoted, ResolvedNamespace, shorten};
use gridpost_ledger::HubAnswer;
use gridpost_ledger::commands::Findings;
use gridpost_xml::answers::reasons_at;
use gridpost_xml::quotes::{Quote, quotes_at};
use gridpost_xml::{Parties, Payload, Tree, Unwrapped, XPaths};

use crate::case::{Case, Stop};
use crate::namespace::Resolution;
use crate::record::misconfigured;

/// The MMC Hub's error for a document that it has had before.
pub const ALREADY_HAD: &str = "TEN-500023";

/// What a document says of the messages that we sent.
#[derive(Default)]
struct Matches {
    /// One for each message, with its namespace.
    found: BTreeMap<MessageId, (NamespaceId, HubAnswer)>,
    /// The first that is about no message of ours.
    stray: Option<HubAnswer>,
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
        (document, tree): (&Unwrapped<'_>, &Tree<'_>),
        (found, paths): (TypeMatch<'_>, &AnswerPaths),
        findings: &mut Findings,
    ) -> Result<Resolution<'static>, Stop> {
        let message = self.message;
        let answers = self.read_answers(document, tree, found, paths).map_err(Stop::Error)?;
        let Matches { found: matched, stray } = self.find_subjects(answers).await?;
        let senders = BTreeSet::from_iter(matched.values().map(|(sender, _)| sender.clone()));
        findings.answers = matched.into_values().collect();

        let resolved = |namespace: &NamespaceId, reason: &str| {
            Ok(Resolution::Resolved(ResolvedNamespace(namespace.clone()), reason.to_owned()))
        };
        let chosen = message.choice().map(|choice| choice.namespace).or(message.replayed_from());
        let only_sender = senders.first().filter(|_| senders.len() == 1 && stray.is_none());
        if let Some(sender) = only_sender.filter(|sender| chosen.is_none_or(|chosen| chosen == *sender)) {
            return resolved(sender, "it sent the document that this answers");
        } else if let Some(chosen) = chosen {
            return resolved(chosen, "an operator chose it");
        }
        findings.is_shared = senders.iter().any(|sender| *sender != message.polled.0);
        let Some(stray) = stray else {
            let detail = "it answers documents of several namespaces, each of which has been given its verdict";
            return Err(Stop::Error(Problem::new(Code::MixedDatasources, detail)));
        };
        if self.lookups.is_for_an_operator() {
            let reason =
                format!("only a stack knows who sent the document, which is {}: {}", stray.verdict, clues_in(&stray));
            return resolved(&message.polled.0, &reason);
        }
        let over = message.hub().map_or("a submitter".to_owned(), |hub| hub.connection.to_string());
        let detail = format!("it came from {over}, where no one namespace has sent {}", clues_in(&stray));
        Err(Stop::Error(Problem::new(Code::UnmatchedAnswer, detail)))
    }

    /// A message is refused if any of its series is.
    async fn find_subjects(&self, answers: Vec<HubAnswer>) -> Result<Matches, Stop> {
        let mut matches = Matches::default();
        for answer in answers {
            // A replay of one that has been matched settles nothing again.
            let subject = match self.message.answer_to {
                Some(_) => None,
                None => self.lookups.subject_of(&answer, self.message).await?,
            };
            let Some(subject) = subject else {
                matches.stray.get_or_insert(answer);
                continue;
            };
            match matches.found.get_mut(&subject.id) {
                Some(_) if answer.verdict == AnswerState::Accepted => {}
                Some((_, earlier)) if earlier.verdict == AnswerState::Refused => earlier.reasons.merge(&answer.reasons),
                _ => drop(matches.found.insert(subject.id, (subject.namespace().clone(), answer))),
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
        let quotes = paths.reference.as_ref().map_or(Ok(Vec::new()), |it| quotes_at(tree, &xpaths, it))?;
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
            document.addressing().correlation_id.clone().or_else(as_listed).filter(|_| quotes.len() < 2);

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
                verdict: if is_accepted { AnswerState::Accepted } else { AnswerState::Refused },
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

fn clues_in(answer: &HubAnswer) -> String {
    let shown = |id: &Option<String>| id.as_ref().map_or("none".to_owned(), |id| format!("`{}`", shorten(id, 80)));
    let revision = answer.revision.as_ref().map(|it| format!(" in revision {}", shorten(it, 10))).unwrap_or_default();
    format!("the correlation id {} or the mRID {}{revision}", shown(&answer.correlation_id), shown(&answer.reference))
}
