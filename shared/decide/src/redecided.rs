//! Reads again what a decision has read, for a message whose outcome is known and whose item a restore has lost.

use gridpost_domain::{NamespaceId, Problem, Target};
use gridpost_ledger::commands::Reread;
use gridpost_ledger::{Classification, Overrides};
use gridpost_xml::Unwrapped;

use crate::answers::answer_paths;
use crate::case::Case;
use crate::classify::{classification_of, type_in};
use crate::ownership::Parsed;
use crate::search_keys::add_search_keys;
use crate::values::datasources_of;

pub struct Redecided {
    pub document: Reread,
    /// Where its routes send it. `None` if they give no answer, or it is no one namespace's.
    pub targets: Option<Vec<Target>>,
    pub is_answer: bool,
}

impl Case<'_> {
    /// `owner` is `None` for a message that was split, or that had none.
    pub fn redecide(&self, owner: Option<&NamespaceId>) -> Result<Redecided, Problem> {
        let message = self.message;
        let document = Unwrapped::of(self.payload)?;
        let tree = document.parse()?;
        let root = tree.root_name();
        let polled_type = type_in(self.config, &message.polled().0, &root, message)?;
        let own_type = owner.and_then(|owner| Some((owner, type_in(self.config, owner, &root, message).ok()?)));

        // Only a connection or an archive gives messages whose type and queue name may be open.
        let was_open = (message.hub().is_some() || message.packed().is_some()) && !message.is_excerpt();
        let as_stored = Overrides { qos: Some(message.qos()), queue_name: message.queue_name().cloned() };
        let overrides = if was_open { message.overrides() } else { as_stored };
        let mut classification: Classification = classification_of(polled_type, Some(&tree), &overrides)?;
        if let Some((_, found)) = own_type.filter(|(_, found)| found.version != polled_type.version) {
            add_search_keys(&mut classification.keys, &tree, found);
        }

        let datasources = datasources_of(&tree, polled_type)?;
        let answer_paths = answer_paths(&tree, polled_type)?;
        let parsed = Parsed { document: &document, tree: &tree, polled_type, datasources: &datasources, answer_paths };
        let business_keys = self.business_keys(&parsed, own_type).unwrap_or_default();
        let targets = own_type.and_then(|(owner, found)| self.route(&tree, owner, found, classification.qos).ok());
        let is_answer = answer_paths.is_some();
        Ok(Redecided { document: Reread { root, classification, datasources, business_keys }, targets, is_answer })
    }
}
