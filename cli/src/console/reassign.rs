//! `gridpost reassign`: first what it would do, and then doing it.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use gridpost_config::Config;
use gridpost_domain::{DatasourceId, counted};
use gridpost_operator::Transfer;
use serde_json::json;

use super::form::{FormFields, page_with};
use super::page::Response;
use super::{Console, explained};
use crate::commands::reassign::{outcome_in_words, reassign};

const SHOWN_TRANSFERS: usize = 500;

fn point_in(fields: &FormFields) -> Option<DatasourceId> {
    fields.get("datasource").map(|id| id.as_str().into())
}

impl Console {
    pub(super) async fn preview_reassign(&self, query: &FormFields) -> Result<Response> {
        let point = point_in(query);
        let shown = RefCell::new(Vec::new());
        let keep = |_: &Config, transfer: &Transfer| {
            let mut shown = shown.borrow_mut();
            if shown.len() < SHOWN_TRANSFERS {
                shown.push(transfer.clone());
            }
        };
        let outcome = reassign(&self.stack, point.as_ref(), true, keep).await?;
        let values =
            json!({ "point": point, "transfers": shown, "count": outcome.transfers, "to_tell": outcome.to_tell });
        self.show("reassign.html", values)
    }

    pub(super) async fn run_reassign(self: &Rc<Self>, form: FormFields) -> Result<Response> {
        let (console, back) = (self.clone(), page_with("reassign", &form, &["datasource"]));
        // A task of its own, so that a browser which goes on cannot stop it halfway.
        let work = tokio::task::spawn_local(async move {
            let (text, is_bad) = match reassign(&console.stack, point_in(&form).as_ref(), false, |_, _| {}).await {
                Ok(outcome) => {
                    let words = outcome_in_words(&outcome, false).join(" ");
                    let is_whole = outcome.under_way.is_empty() && outcome.missing.is_empty();
                    (format!("Done: {}. {words}", counted(outcome.transfers, "transfer")), !is_whole)
                }
                Err(error) => (format!("That did not work: {}", explained(&error)), true),
            };
            console.actions.tell(text, is_bad, form);
        });
        work.await?;
        self.go_to(&back)
    }
}
