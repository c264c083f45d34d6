//! Finds the collected files of the lost time. They have no payload, but each of their messages names them in its audit.

use std::collections::BTreeMap;

use gridpost_domain::MessageId;
use gridpost_ledger::{Happened, Membership, Message, Result, commands};
use gridpost_runtime::{Pace, Store};

use super::leads::Leads;

pub(super) struct LostFile {
    /// As it was opened.
    pub first: Message,
    members: Vec<(Message, Membership)>,
}

impl LostFile {
    /// In the order in which they go out.
    pub fn find_all(leads: &Leads, restored: &BTreeMap<MessageId, Message>) -> Vec<Self> {
        let mut files = BTreeMap::new();
        for (id, story) in &leads.stories {
            let Some((member, pair)) = restored.get(id).and_then(|it| Some((it, it.pair()?))) else { continue };
            for event in &story.events {
                let Happened::Collected { files: memberships } = &event.happened else { continue };
                for membership @ Membership { file, .. } in memberships {
                    let opened =
                        || Self { first: Message::collecting(member, pair, file, event.at), members: Vec::new() };
                    let lost = files.entry((file.number, file.file_id)).or_insert_with(opened);
                    lost.members.push((member.clone(), membership.clone()));
                }
            }
        }
        files.into_values().collect()
    }

    pub async fn list_members(&self, store: &Store) -> Result<()> {
        for (member, membership) in &self.members {
            let list =
                async || store.apply(|transaction| commands::collect_again(transaction, member, membership)).await;
            Pace::default().patiently(list).await?;
        }
        Ok(())
    }
}
