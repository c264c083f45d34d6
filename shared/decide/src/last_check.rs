//! The last check: nothing goes to a namespace if it holds a reading that was only another's when it was measured.
//!
//! The owner is worked out from configured XPaths, which may be wrong or absent. This looks at the document itself.
//! Every record, part and delivery passes it, unless an operator has forced the message.

use std::collections::BTreeSet;

use gridpost_config::{Config, TypeMatch};
use gridpost_domain::{Code, DatasourceId, Interval, NamespaceId, Problem, shorten};
use gridpost_ledger::{Message, Result, StorageError};
use gridpost_market::{Hints, Mention, Mentions, point_numbers};
use gridpost_xml::{Tree, Unwrapped, XPaths};

use crate::case::Case;
use crate::classify::{calendar_of, calendar_of_dates, type_in};
use crate::owners::Owners;
use crate::shares::Claimants;
use crate::values::datasources_of;

/// One document, with the owners of all that it names.
pub(crate) struct LastCheck<'a> {
    pub mentions: Mentions<'a>,
    pub owners: Owners,
    /// What counts where the document does not say when it was measured.
    unstated_time: Interval,
    is_forced: bool,
    names_others: bool,
}

/// A point of which a namespace would get what is another's.
pub(crate) struct Stranger<'a> {
    id: &'a str,
    owner: &'a NamespaceId,
    when: Interval,
}

/// All that a document with no time in it can be about.
pub(crate) fn until_reception(message: &Message) -> Interval {
    Interval { valid_from: None, ..Interval::instant(message.first_reception()) }
}

pub(crate) fn mentions_in<'a>(
    config: &Config,
    tree: &'a Tree<'a>,
    found: Option<TypeMatch<'a>>,
    xpaths: &'a XPaths,
    datasources: &'a [DatasourceId],
) -> Mentions<'a> {
    let version = found.map(|found| found.version);
    let of_dates = calendar_of_dates(config, found);
    let hints = Hints {
        datasources,
        value_element: version.map_or("quantity", |version| &version.value_element),
        effective_at: version.and_then(|version| version.effective_path()).map(|path| (xpaths, path)),
        series_calendar: found.and_then(|found| calendar_of(found).ok()).unwrap_or_else(|| of_dates.clone()),
        effective_calendar: of_dates,
    };
    Mentions::find(tree, hints)
}

impl Case<'_> {
    /// `found` is `None` for a type that the configuration no longer has. `xpaths` has that type's prefixes.
    pub(crate) async fn last_check<'a>(
        &self,
        tree: &'a Tree<'a>,
        found: Option<TypeMatch<'a>>,
        xpaths: &'a XPaths,
        datasources: &'a [DatasourceId],
    ) -> Result<LastCheck<'a>> {
        let version = found.map(|found| found.version);
        let of_dates = calendar_of_dates(self.config, found);
        let mentions = mentions_in(self.config, tree, found, xpaths, datasources);
        let has_one_addressee = version.is_some_and(|version| version.is_always_an_answer())
            || !Claimants::of(self.config, self.message).share_a_mailbox;
        // A supplier writes to a hub, and is answered, about a point that it does not have yet.
        let is_correspondence = datasources.is_empty() && !mentions.has_amounts() && has_one_addressee;

        let mut ids = BTreeSet::from_iter(datasources.iter().map(DatasourceId::as_str));
        if self.config.namespaces.len() > 1 && !is_correspondence {
            ids.extend(mentions.all().iter().map(|mention| mention.id.as_str()));
        }
        let owners = self.owners_of(ids).await?.aligned_to(&of_dates, &self.config.time_zone());
        let unstated_time = if version.is_some_and(|version| version.counts_reception()) {
            Interval::instant(self.message.first_reception())
        } else {
            until_reception(self.message)
        };
        let is_forced = self.message.choice().is_some_and(|choice| choice.is_forced);
        Ok(LastCheck { mentions, owners, unstated_time, is_forced, names_others: self.may_name_others() })
    }

    /// For a message that is routed already, by the owners as they are now.
    pub async fn check_again(&self) -> Result<Option<Problem>> {
        let unreadable = |problem| StorageError::unreadable("the payload", problem);
        let document = Unwrapped::of(self.payload).map_err(unreadable)?;
        let tree = document.parse().map_err(unreadable)?;
        let found = type_in(self.config, &self.message.polled().0, &tree.root_name(), self.message).ok();
        let xpaths = XPaths::new(&found.map(|found| found.version.xml_namespaces.clone()).unwrap_or_default());
        let datasources = found.and_then(|found| datasources_of(&tree, found).ok()).unwrap_or_default();
        // The message stays under its namespace, whose audit must name no other.
        let check = LastCheck { names_others: false, ..self.last_check(&tree, found, &xpaths, &datasources).await? };
        Ok(check.objection_to(self.message.namespace()))
    }

    /// Whether a message that has no namespace must be kept from the tenant that polled it.
    pub(crate) fn is_shared(&self, owners: &Owners, has_others_parts: bool) -> bool {
        let polled = &self.message.polled().0;
        let is_tenant =
            self.config.namespaces.get(polled).is_some_and(|it| it.accepts_messages()) || owners.includes(polled);
        let is_from_others = self.is_from_a_mailbox() || self.message.resend().is_some();
        is_from_others && is_tenant && (has_others_parts || owners.has_others_than(polled))
    }

    /// The same for a payload in which no datasource has been read. It need not be well-formed.
    pub(crate) async fn is_shared_by_its_text(&self) -> Result<bool> {
        if !self.is_from_a_mailbox() || self.config.namespaces.len() == 1 {
            return Ok(false);
        }
        let text = String::from_utf8_lossy(self.payload.bytes);
        Ok(self.is_shared(&self.owners_of(point_numbers(&text).collect()).await?, false))
    }

    /// Or submitted as if it were.
    fn is_from_a_mailbox(&self) -> bool {
        self.message.hub().is_some() || self.message.submitted_as().is_some()
    }

    /// A submitter may get to read the problem, and must not learn from it whose a datasource is.
    pub(crate) fn may_name_others(&self) -> bool {
        self.message.hub().is_some() || self.lookups.is_for_an_operator()
    }

    async fn owners_of(&self, ids: BTreeSet<&str>) -> Result<Owners> {
        if ids.is_empty() {
            return Ok(Owners::default());
        }
        self.lookups.owners(self.config, &Vec::from_iter(ids.into_iter().map(DatasourceId::from))).await
    }
}

impl LastCheck<'_> {
    /// Why the whole document may not go to this namespace.
    pub fn objection_to(&self, namespace: &NamespaceId) -> Option<Problem> {
        let Stranger { id, owner, when } = self.stranger_to(namespace, self.mentions.all(), Interval::ALWAYS)?;
        let id = shorten(id, 40);
        let detail = if self.names_others {
            format!("it cannot go to {namespace}: it names {id}, which only {owner} has {when}")
        } else {
            format!("it cannot go to {namespace}, which does not have {id} for all the time that counts")
        };
        Some(Problem::new(Code::ForeignDatasource, detail))
    }

    /// The first among some of the document's mentions. Only what is measured within the window counts.
    pub fn stranger_to<'s>(
        &'s self,
        namespace: &NamespaceId,
        mentions: &'s [Mention],
        window: Interval,
    ) -> Option<Stranger<'s>> {
        if self.is_forced {
            return None;
        }
        for mention in mentions {
            let id = &mention.id;
            // Nearly every mention ends here, before any time is read.
            if self.owners.only_anothers(namespace, id, window).is_none() {
                continue;
            }
            let stated = self.mentions.times_of(mention);
            let times = if stated.is_empty() { &[self.unstated_time] } else { &stated[..] };
            for time in times.iter().filter_map(|time| time.overlap(window)) {
                if let Some((owner, when)) = self.owners.only_anothers(namespace, id, time) {
                    return Some(Stranger { id, owner, when });
                }
            }
        }
        None
    }
}
