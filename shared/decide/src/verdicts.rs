//! A message that is a hub's verdict on one that we sent belongs to whoever sent that.

use gridpost_config::{AnswerPaths, TypeMatch};
use gridpost_domain::{AnswerState, Code, Problem, ResolvedNamespace, shorten};
use gridpost_ledger::HubAnswer;
use gridpost_ledger::commands::Findings;
use gridpost_xml::answers::reasons_at;
use gridpost_xml::{Parties, Tree, Unwrapped, XPaths};

use crate::case::{Case, Stop};
use crate::namespace::Resolution;
use crate::record::misconfigured;

/// The MMC Hub's error for a document that it has had before.
pub const ALREADY_HAD: &str = "TEN-500023";

impl Case<'_> {
    pub(crate) async fn resolve_answer(
        &self,
        (document, tree): (&Unwrapped<'_>, &Tree<'_>),
        (found, paths): (TypeMatch<'_>, &AnswerPaths),
        findings: &mut Findings,
    ) -> Result<Resolution<'static>, Stop> {
        let message = self.message;
        let answer = self.read_answer(document, tree, found, paths).map_err(Stop::Error)?;
        // A replay of one that has been matched settles nothing again.
        let subject =
            if message.answer_to.is_some() { None } else { self.lookups.subject_of(&answer, message).await? };
        let chosen = message.choice().map(|choice| choice.namespace).or(message.replayed_from());
        let sender = subject.and_then(|it| it.resolved).filter(|it| chosen.is_none_or(|chosen| *chosen == it.0));
        let (namespace, reason) = match (sender, chosen) {
            (Some(sender), _) => {
                findings.answer = Some(answer);
                (sender, "it sent the document that this answers".to_owned())
            }
            (None, Some(chosen)) => (ResolvedNamespace(chosen.clone()), "an operator chose it".to_owned()),
            (None, None) if self.lookups.is_for_an_operator() => {
                let reason = format!(
                    "only a stack knows who sent the document, which is {}: {}",
                    answer.verdict,
                    clues_in(&answer)
                );
                (ResolvedNamespace(message.polled.0.clone()), reason)
            }
            (None, None) => {
                let over = message.hub().map_or("a submitter".to_owned(), |hub| hub.connection.to_string());
                let detail = format!("it came from {over}, where no one namespace has sent {}", clues_in(&answer));
                return Err(Stop::Error(Problem::new(Code::UnmatchedAnswer, detail)));
            }
        };
        Ok(Resolution::Resolved(namespace, reason))
    }

    fn read_answer(
        &self,
        document: &Unwrapped<'_>,
        tree: &Tree<'_>,
        found: TypeMatch<'_>,
        paths: &AnswerPaths,
    ) -> Result<HubAnswer, Problem> {
        let xpaths = XPaths::new(&found.version.xml_namespaces);
        let reference =
            paths.reference.as_ref().map(|it| xpaths.first_value(tree, it)).transpose().map_err(misconfigured)?;
        let reasons =
            paths.reasons.as_ref().map(|it| reasons_at(tree, &xpaths, it)).transpose().map_err(misconfigured)?;
        let is_accepted = xpaths.is_true(tree, &paths.accepted_when).map_err(misconfigured)?;
        let as_listed = || self.message.hub()?.correlation_id.clone();
        let addressee = Parties::read(self.payload).receiver.id;
        let namespaces = self.config.namespaces.iter();
        let addressed = namespaces
            .filter(|(_, it)| it.source_ean.as_ref().is_some_and(|ean| Some(ean.as_str()) == addressee.as_deref()));
        Ok(HubAnswer {
            correlation_id: document.addressing().correlation_id.clone().or_else(as_listed),
            reference: reference.flatten().map(|id| id.trim().to_owned()).filter(|id| !id.is_empty()),
            addressees: addressed.map(|(id, _)| id.clone()).collect(),
            fingerprint: tree.fingerprint(),
            verdict: if is_accepted { AnswerState::Accepted } else { AnswerState::Refused },
            reasons: reasons.unwrap_or_default(),
            says_repeated: !is_accepted && document.element().contains(ALREADY_HAD),
        })
    }
}

fn clues_in(answer: &HubAnswer) -> String {
    let shown = |id: &Option<String>| id.as_ref().map_or("none".to_owned(), |id| format!("`{}`", shorten(id, 80)));
    format!("the correlation id {} or the mRID {}", shown(&answer.correlation_id), shown(&answer.reference))
}
