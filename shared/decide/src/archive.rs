//! The built-in type `gridpost.archive`. Each of its files becomes a message as if it had come alone.

use gridpost_config::Config;
use gridpost_domain::Problem;
use gridpost_ledger::commands::Decision;
use gridpost_ledger::{Classification, Findings, Incoming, Message, Origin, PayloadFacts, Placement, Source};
use gridpost_xml::soap::Addressing;
use gridpost_xml::{Archive, Payload};
use jiff::Timestamp;

use crate::case::Case;
use crate::classify::place;
use crate::outcome::{Outcome, Product};
use crate::owners::Owners;
use crate::shares::Claimants;

/// The envelope's values are stored with each file, so one of absurd length is left out.
const MAX_ADDRESSING_BYTES: usize = 128;

pub struct UnpackedFile {
    pub incoming: Incoming,
    pub bytes: Vec<u8>,
}

pub struct Unpacking<'a> {
    pub config: &'a Config,
    pub config_version: u64,
    pub message: &'a Message,
    pub archive: &'a mut Archive,
}

impl Case<'_> {
    /// Only the envelope of an archive can be signed, and that vouches for all its files.
    pub(crate) fn decide_archive(&self) -> Outcome {
        let may_hold_others = Claimants::of(self.config, self.message).share_a_mailbox;
        let placement = Placement::unresolved(self.is_shared(&Owners::default(), may_hold_others));
        let (decision, product) = match self.check_signature().map(|()| Archive::open(self.payload)) {
            Err(problem) => (Decision::Fail(problem), Product::Nothing),
            Ok(Err(problem)) => (Decision::Reject(problem), Product::Nothing),
            Ok(Ok(archive)) => (Decision::Unpack, Product::Archive(Box::new(archive))),
        };
        Outcome { findings: Findings { placement, ..Findings::default() }, decision, product }
    }
}

impl Unpacking<'_> {
    pub fn file(&mut self, index: usize, now: Timestamp) -> Result<UnpackedFile, Problem> {
        let bytes = self.archive.read(index)?;
        let (mut source, ordinal) = self.message.source_of_packed(index, self.archive.name_of(index));
        take_addressing(&mut source, self.archive.addressing());
        let incoming = Incoming {
            classification: self.classify(&source, &bytes),
            source,
            payload: PayloadFacts::of(self.message.id().packed(index), &bytes),
            ordinal,
            reply_number: 0,
            stored_at: now,
            config_version: self.config_version,
        };
        Ok(UnpackedFile { incoming, bytes })
    }

    /// What is no document gets no type, and is rejected in its turn.
    fn classify(&self, source: &Source, bytes: &[u8]) -> Classification {
        let overrides = self.message.overrides();
        let content_type = if let Origin::Hub(hub) = &source.origin { hub.content_type.as_deref() } else { None };
        let Some(set) = self.config.config_set_of(&source.polled.0) else {
            return Classification::unplaced(&overrides);
        };
        match place(set, Payload::new(bytes), content_type, &overrides) {
            Ok(classification) if !classification.is_archive() => classification,
            _ => Classification::unknown(&overrides),
        }
    }
}

/// A file has no envelope of its own, and its acknowledgement needs these.
fn take_addressing(source: &mut Source, envelope: &Addressing) {
    let Origin::Hub(hub) = &mut source.origin else { return };
    let bounded = |text: &Option<String>| text.clone().filter(|text| text.len() <= MAX_ADDRESSING_BYTES);
    hub.sender = bounded(&envelope.sender_id).or(hub.sender.take());
    hub.correlation_id = bounded(&envelope.correlation_id).or(hub.correlation_id.take());
    hub.content_type = hub.content_type.take().or(bounded(&envelope.content_type));
}
