//! Writes the parts that a plan names.

use gridpost_config::{Config, QueueNameRule, TypeMatch};
use gridpost_domain::{Code, Problem, sha256_hex};
use gridpost_ledger::{Message, NewPart, Overrides};
use gridpost_market::Excerpts;
use gridpost_xml::{Payload, Tree, Unwrapped, XPaths};

use crate::classify::{classification_of, series_options, type_in};
use crate::plan::{Plan, PlannedPart};
use crate::search_keys::add_search_keys;

pub struct Parts<'a> {
    config: &'a Config,
    found: TypeMatch<'a>,
    excerpts: Excerpts<'a>,
    /// The original's QoS, and its queue name if a submitter chose that.
    inherited: Overrides,
}

pub struct WrittenPart {
    pub part: NewPart,
    /// Its payload.
    pub bytes: Vec<u8>,
}

pub(crate) fn excerpts_of<'a>(tree: &'a Tree<'a>, found: TypeMatch<'a>) -> Result<Excerpts<'a>, Problem> {
    let split =
        found.version.split.as_ref().ok_or_else(|| Problem::new(Code::BadConfiguration, "it has no `split`"))?;
    Excerpts::of(tree, &XPaths::new(&found.version.xml_namespaces), &split.each, series_options(found)?)
}

impl<'a> Parts<'a> {
    /// `config` is the one that made the plan.
    pub fn of(config: &'a Config, original: &Message, plan: &Plan, tree: &'a Tree<'a>) -> Result<Self, Problem> {
        let found = type_in(config, &original.polled().0, &tree.root_name(), original)?;
        let mut inherited = Overrides { qos: Some(original.qos()), queue_name: None };
        if original.hub().is_none()
            && classification_of(found, Some(tree), &inherited)?.queue_name.as_ref() != original.queue_name()
        {
            inherited.queue_name = original.queue_name().cloned();
        }
        let mut excerpts = excerpts_of(tree, found)?;
        excerpts.leave_out(&plan.left_out);
        Ok(Self { config, found, excerpts, inherited })
    }

    pub fn write(&self, index: usize, planned: &PlannedPart) -> Result<WrittenPart, Problem> {
        let file = self.excerpts.write(planned.pieces.iter().map(|piece| (piece.index, piece.window)));
        let bytes = file.map_err(|reason| Problem::new(Code::SpansOwners, reason))?.into_bytes();
        let owners_type = planned.namespace_id.as_ref().and_then(|owner| {
            self.config.config_set_of(owner)?.find_type(&self.found.version.root, None, Some(self.found.name))
        });
        let owners_type = owners_type.filter(|it| it.version != self.found.version);
        let is_searched = [self.found].iter().chain(&owners_type).any(|it| !it.version.search.is_empty());
        let read = || {
            let document = Unwrapped::of(Payload::new(&bytes))?;
            let tree = document.parse()?;
            let mut classification = classification_of(self.found, Some(&tree), &self.inherited)?;
            owners_type.inspect(|found| add_search_keys(&mut classification.keys, &tree, *found));
            Ok::<_, Problem>(classification)
        };
        // One that cannot be read fails on its own, for the same reason, and holds no other part up.
        let needs_reading = is_searched || matches!(self.found.version.queue_name, Some(QueueNameRule::Xpath(_)));
        let classification = if needs_reading && let Ok(as_read) = read() {
            as_read
        } else {
            classification_of(self.found, None, &self.inherited)?
        };
        let part = NewPart {
            index,
            sha256: sha256_hex(&bytes),
            size: bytes.len(),
            queue_name: classification.queue_name,
            owner: planned.namespace_id.clone(),
            datasources: planned.datasources(),
            rejection: planned.rejection(),
            keys: classification.keys,
        };
        Ok(WrittenPart { part, bytes })
    }
}
