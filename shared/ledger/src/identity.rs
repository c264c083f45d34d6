//! What a message does to the registers of its business keys. They are written with the decision that accepts it.

use gridpost_domain::{Code, MessageId, Problem, RejectReason};

use crate::acknowledgement::Receipt;
use crate::event::Happened;
use crate::message::Message;
use crate::phase::Needless;
use crate::rank::Rank;
use crate::register::{Accepted, BusinessKey, Comparison, Issue, Reach, Register};
use crate::transaction::{Applied, Transaction};

/// Why a document that is otherwise good is not to be delivered.
pub(crate) enum Precedent {
    Copy { of: MessageId, receipt: Receipt },
    Refusal(Problem),
}

impl BusinessKey {
    fn precedent(&self, comparison: &Comparison<'_>) -> Option<Precedent> {
        let named = |issue: &Issue| issue.version.map(|version| version.to_string()).unwrap_or_default();
        let own = named(&self.issue);
        let (code, market_code, text, earlier) = match comparison {
            Comparison::New | Comparison::Completes => return None,
            Comparison::Copy(copy) => {
                return Some(Precedent::Copy { of: copy.message_id, receipt: copy.receipt.clone() });
            }
            Comparison::Conflicts(earlier) => {
                let subject = if own.is_empty() {
                    "a document with this key".to_owned()
                } else {
                    format!("version {own} of this document")
                };
                let text = format!("{subject} was accepted before, with other content");
                (Code::ConflictingVersion, self.conflicting_code, text, earlier)
            }
            Comparison::Outdated(higher) => {
                let text = format!(
                    "version {own} of this document is older than version {}, which was accepted",
                    named(&higher.issue)
                );
                (Code::OutdatedVersion, self.outdated_code, text, higher)
            }
        };
        let reasons = vec![RejectReason::new(market_code, &text, None)];
        let detail = format!("{text} (message {})", earlier.message_id);
        Some(Precedent::Refusal(Problem { reasons, ..Problem::new(code, detail) }))
    }
}

fn read_all<'k>(transaction: &Transaction, keys: impl Iterator<Item = &'k String> + Clone) -> Applied<Vec<Register>> {
    transaction.prefetch(keys.clone().map(|key| Register::key_of(key)))?;
    let empty = |key: &String| Register { key: key.clone(), accepted: Vec::new(), keep_until: None };
    keys.map(|key| Ok(transaction.get(Register::key_of(key))?.unwrap_or_else(|| empty(key)))).collect()
}

/// Enters the message under its keys and gives it its rank, unless it has a precedent. A replay goes on even then.
pub(crate) fn register(
    transaction: &mut Transaction,
    message: &mut Message,
    business_keys: &[BusinessKey],
    receipt: &Receipt,
) -> Applied<Option<Precedent>> {
    let registers = registers_of(transaction, business_keys)?;
    let receipt = receipt.without_values();
    let mut completes = false;
    if message.replay().is_none() {
        let ordered_turn = message.is_ordered().then_some(message.rank().turn);
        for (business_key, register) in business_keys.iter().zip(&registers) {
            let comparison = match register.compare(&business_key.issue, ordered_turn) {
                // The owners or the rules have changed, and a part that was rejected may now be good.
                Comparison::Copy(copy)
                    if copy.receipt.rejection.is_some() && copy.receipt.rejection != receipt.rejection =>
                {
                    Comparison::Completes
                }
                comparison => comparison,
            };
            completes |= matches!(comparison, Comparison::Completes);
            if let Some(precedent) = business_key.precedent(&comparison) {
                return Ok(Some(precedent));
            }
        }
    }
    message.links.completes |= completes;
    let own_turn = message.rank().turn;
    enter(transaction, message, business_keys, registers, &receipt);
    let turn = message.rank().turn;
    if turn != own_turn {
        message.note(transaction.now, Happened::Ranked { turn });
    }
    Ok(None)
}

/// For a message that is known to have been accepted, and whose entry a restore has lost.
pub(crate) fn register_again(
    transaction: &mut Transaction,
    message: &mut Message,
    business_keys: &[BusinessKey],
    receipt: &Receipt,
) -> Applied<()> {
    let mut registers = registers_of(transaction, business_keys)?;
    for (business_key, register) in business_keys.iter().zip(&mut registers) {
        register.accepted.retain(|accepted| accepted.message_id != message.id);
        // Nothing else lets a document with a precedent be accepted.
        let is_new = matches!(register.compare(&business_key.issue, None), Comparison::New | Comparison::Outdated(_));
        message.links.completes |= !is_new && message.replay().is_none();
    }
    // Its versions come back in the order of their arrival, and not in that of their decisions.
    for event in &message.history {
        if let Happened::Ranked { turn } = event.happened {
            message.links.rank = Some(Rank { turn, ..message.rank() });
        }
    }
    enter(transaction, message, business_keys, registers, &receipt.without_values());
    Ok(())
}

/// What the sender of the message `original` was told, which is what the sender of a copy hears too.
pub(crate) fn receipt_of(
    transaction: &Transaction,
    business_keys: &[BusinessKey],
    original: MessageId,
) -> Applied<Receipt> {
    let mut all = registers_of(transaction, business_keys)?.into_iter().flat_map(|register| register.accepted);
    Ok(all.find(|accepted| accepted.message_id == original).map(|accepted| accepted.receipt).unwrap_or_default())
}

fn registers_of(transaction: &Transaction, business_keys: &[BusinessKey]) -> Applied<Vec<Register>> {
    read_all(transaction, business_keys.iter().map(|business_key| &business_key.key))
}

fn enter(
    transaction: &mut Transaction,
    message: &mut Message,
    business_keys: &[BusinessKey],
    mut registers: Vec<Register>,
    receipt: &Receipt,
) {
    let Some(first) = business_keys.first() else { return };
    let mut rank = Rank { key: Some(first.values.clone()), version: first.issue.version, ..message.rank() };
    let mut superseded = None;
    for (BusinessKey { issue, .. }, register) in business_keys.iter().zip(&registers) {
        if message.replay().is_some()
            && let Some(copy) = register.copy_of(issue)
        {
            message.links.rank = Some(copy.rank.clone().unwrap_or(rank));
            return;
        }
        rank.turn = register.place(issue, rank.turn);
        superseded = register.superseded_by(issue).or(superseded);
    }
    for (BusinessKey { issue, .. }, register) in business_keys.iter().zip(&mut registers) {
        let rank = Some(rank.clone());
        register.add(Accepted {
            message_id: message.id,
            issue: issue.clone(),
            receipt: receipt.clone(),
            rank,
            reach: Reach::Whole,
        });
        register.keep_until = transaction.end_of_payload_retention();
        transaction.put(register);
    }
    message.links.rank = Some(rank);
    message.links.supersedes = superseded.or(message.links.supersedes);
    message.links.identity_keys = registers.into_iter().map(|register| register.key).collect();
}

/// Where a message's document is entered.
struct Registration {
    registers: Vec<Register>,
    message_id: MessageId,
    document: MessageId,
}

impl Registration {
    /// A branch has no keys of its own, and neither has a part from before format 3.
    fn of(transaction: &Transaction, message: &Message) -> Applied<Option<Self>> {
        if message.resend().is_some() {
            return Ok(None);
        }
        if !message.links.identity_keys.is_empty() {
            let registers = read_all(transaction, message.links.identity_keys.iter())?;
            return Ok(Some(Self { registers, message_id: message.id, document: message.rank().document }));
        }
        let Some(source) = message.parent().or(message.part_of()) else { return Ok(None) };
        match transaction.get::<Message>(Message::key_of(source))? {
            Some(source) => Self::of(transaction, &source),
            None => Ok(None),
        }
    }

    fn position_in(&self, register: &Register) -> Option<usize> {
        let has_document = |it: &Accepted| it.rank.as_ref().is_some_and(|rank| rank.document == self.document);
        let own = register.accepted.iter().position(|it| it.message_id == self.message_id);
        own.or_else(|| register.accepted.iter().rposition(has_document))
    }

    fn change_reach(mut self, transaction: &mut Transaction, change: impl Fn(Reach) -> Reach) {
        for mut register in std::mem::take(&mut self.registers) {
            let Some(position) = self.position_in(&register) else { continue };
            let reach = &mut register.accepted[position].reach;
            if change(*reach) != *reach {
                *reach = change(*reach);
                transaction.put(&register);
            }
        }
    }
}

/// For a document that reaches nobody, so that its sender can send it again.
pub(crate) fn stop_counting(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    if let Some(registration) = Registration::of(transaction, message)? {
        registration.change_reach(transaction, |_| Reach::Nothing);
    }
    Ok(())
}

/// For a document of which one part reaches nobody. A copy of it then goes to whoever lacks it.
pub(crate) fn note_lacking_part(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    if let Some(registration) = Registration::of(transaction, message)? {
        registration.change_reach(transaction, |reach| if reach == Reach::Whole { Reach::LacksPart } else { reach });
    }
    Ok(())
}

/// For a retry. Says why the message need not go, if its document had stopped counting and another has taken its place.
pub(crate) fn count_again(transaction: &mut Transaction, message: &Message) -> Applied<Option<Needless>> {
    let Some(registration) = Registration::of(transaction, message)? else { return Ok(None) };
    for register in &registration.registers {
        let own = registration.position_in(register).map(|position| &register.accepted[position]);
        let Some(own) = own.filter(|own| own.reach == Reach::Nothing) else { continue };
        match register.compare(&own.issue, None) {
            Comparison::New | Comparison::Completes => {}
            Comparison::Copy(copy) => return Ok(Some(Needless::CopyOf(copy.message_id))),
            Comparison::Conflicts(other) | Comparison::Outdated(other) => {
                return Ok(Some(Needless::SupersededBy(other.message_id)));
            }
        }
    }
    registration.change_reach(transaction, |reach| if reach == Reach::Nothing { Reach::Whole } else { reach });
    Ok(None)
}

/// Earlier formats kept a key only as long as a message.
pub fn keep_keys_with_payload(transaction: &mut Transaction, message: &Message) -> Applied<()> {
    let keep_until = transaction.end_of_payload_retention();
    for register in read_all(transaction, message.links.identity_keys.iter())? {
        if register.keep_until.is_some() {
            transaction.put(&Register { keep_until, ..register });
        }
    }
    Ok(())
}
