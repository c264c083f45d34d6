//! The parts' payloads are stored. These make the parts and, after the last of them, owe the acknowledgement.

use gridpost_domain::limits::MAX_PAIRS;
use gridpost_domain::{NamespaceId, Problem, QueueName, ResolvedNamespace, Rules};

use super::claim::Claimed;
use crate::acknowledgement::{Receipt, is_unheard, owe_receipt};
use crate::draft::{Applied, Draft};
use crate::event::Happened;
use crate::inbound::{admit_part, prefetch};
use crate::message::{Message, PayloadFacts};
use crate::moves::finish;
use crate::phase::{Ending, Phase, Task};
use crate::search::SearchKeys;

/// A part is up to three writes (itself, its lane and an entry), and a transaction holds a hundred.
pub const PARTS_PER_TRANSACTION: usize = 30;

pub struct NewPart {
    pub index: usize,
    pub sha256: String,
    pub size: usize,
    pub queue_name: Option<QueueName>,
    pub owner: Option<NamespaceId>,
    pub datasources: Vec<String>,
    pub rejection: Option<Problem>,
    pub keys: SearchKeys,
}

impl NewPart {
    pub fn of(&self, original: &Message) -> Message {
        let id = original.id.part(self.index);
        // The next message's ordinal is only as far away as branches need.
        let rank = if original.part_of.is_none() { 1 + self.index.min(MAX_PAIRS - 1) } else { 0 };
        let mut part = Message {
            part_of: Some(original.id),
            replay: original.replay.clone(),
            first_received_at: original.first_received_at,
            ordinal: original.ordinal + rank as u64,
            resolved: self.owner.clone().map(ResolvedNamespace),
            queue_name: self.queue_name.clone(),
            payload: Some(PayloadFacts { id, sha256: self.sha256.clone(), size: self.size, wrapper: None }),
            is_excerpt: true,
            has_passed_rules: self.rejection.is_none(),
            supersedes: original.supersedes.filter(|_| self.rejection.is_none()),
            reply: 0,
            record_size: 0,
            ..original.offspring(id, original.received_at)
        };
        part.list_datasources(&self.datasources);
        self.keys.apply_to(&mut part);
        part
    }
}

/// Returns whether this claim still holds the original.
pub fn add_parts(draft: &mut Draft, rules: &impl Rules, claimed: &Claimed, parts: &[NewPart]) -> Applied<bool> {
    let Some((mut original, Task::Split(place, mut division), work)) = claimed.held(draft)? else { return Ok(false) };
    if parts.first().is_none_or(|first| first.index != division.parts_made) {
        return Ok(true);
    }
    let messages = Vec::from_iter(parts.iter().map(|new| new.of(&original)));
    prefetch(draft, rules, &messages)?;
    for (new, mut part) in parts.iter().zip(messages) {
        part.note_reception(draft.now);
        match &new.rejection {
            None => admit_part(draft, rules, &original, (new.index, &mut part))?,
            // The acknowledgement says so, and no later look-up may say otherwise.
            Some(problem) => {
                part.note(draft.now, Happened::Rejected(problem.clone()));
                part.is_unheard = is_unheard(rules, &original, Some(&division.root));
                finish(draft, &mut part, Ending::Rejected(problem.clone()))?;
            }
        }
        draft.save(&part);
    }
    division.parts_made += parts.len();
    original.enter(Phase::Active(Task::Split(place, division), work));
    draft.save(&original);
    Ok(true)
}

pub fn finish_split(draft: &mut Draft, rules: &impl Rules, claimed: &Claimed) -> Applied<()> {
    let Some((mut original, Task::Split(_, division), _)) = claimed.held(draft)? else { return Ok(()) };
    if division.parts_made == division.parts {
        original.note(draft.now, Happened::split(original.id, &division));
        let receipt = Receipt::for_parts(division.rejection.as_ref(), &division.plan_key);
        owe_receipt(draft, rules, &mut original, Some(&division.root), receipt);
        finish(draft, &mut original, Ending::Split)?;
        draft.save(&original);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use gridpost_domain::{Code, State};

    use super::*;
    use crate::commands::Verdict;
    use crate::testing::*;

    fn new_part(index: usize) -> NewPart {
        let (queue_name, rejection) =
            (Some("meter".parse().unwrap()), (index == 2).then(|| problem(Code::UnknownDatasource)));
        let (datasources, keys) = Default::default();
        NewPart { index, sha256: String::new(), size: 1, queue_name, owner: None, datasources, rejection, keys }
    }

    #[test]
    fn parts_are_made_once_stay_before_later_messages_and_come_before_the_acknowledgement() {
        for has_gate in [false, true] {
            let mut table = Table::default();
            table.book.splits = has_gate;
            let (id, later) = (table.admitted("m", EOIO), table.admitted("later", EOIO));
            let claimed = table.claim(id).unwrap();
            table.decide(&claimed, Verdict::Split { plan_key: "plan", parts: 3, rejection: None });
            for batch in [0..2, 0..2, 2..3] {
                table.apply(|draft, book| finish_split(draft, book, &claimed));
                assert!(table.ack(id).is_none());
                let parts = Vec::from_iter(batch.map(new_part));
                table.apply(|draft, book| add_parts(draft, book, &claimed, &parts));
            }
            table.apply(|draft, book| finish_split(draft, book, &claimed));
            if let Some(claimed) = table.claim(later) {
                assert!(table.decide(&claimed, Verdict::Accepted(&[])).is_none());
            }
            let states = [id, id.part(0), id.part(1), id.part(2), later].map(|id| table.standing(id).0);
            assert_eq!(states, [State::Split, State::Queued, State::Holding, State::Rejected, State::Holding]);
            assert!(table.ack(id).is_some() && table.ack(id.part(2)).is_none());
        }
    }
}
