//! One metering point's page, and the form that gives it an owner.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use gridpost_domain::{DatasourceId, Interval, NamespaceId, counted};
use gridpost_ledger::Misplaced;
use gridpost_market::{Reading, SeriesLabels};
use gridpost_operator::PointReport;
use serde_json::{Value, json};

use super::form::{FormFields, page_with, parsed};
use super::page::Response;
use super::{Console, chart, explained};
use crate::arguments::Dates;
use crate::commands::datasources;
use crate::exit::Misuse;
use crate::lines::MessageLine;
use crate::point::Point;

pub(super) fn page_of_point(id: &DatasourceId) -> String {
    page_with("point", &FormFields::from([("id".to_owned(), id.to_string())]), &["id"])
}

fn id_in(fields: &FormFields) -> Result<DatasourceId, Misuse> {
    fields.get("id").map(|id| id.as_str().into()).ok_or_else(|| Misuse("Search for a metering point first.".into()))
}

fn dates_in(fields: &FormFields) -> Dates {
    Dates { valid_from: fields.get("valid_from").cloned(), valid_to: fields.get("valid_to").cloned() }
}

/// One series for each owner and each thing that is measured, whichever documents its readings came in.
fn as_series(report: &PointReport) -> Vec<Reading> {
    let mut all = Vec::new();
    for (namespace, readings) in &report.readings {
        let mut own = Vec::from_iter(readings.iter().map(|current| {
            let series = Some(format!("{namespace} · {}", current.message_type));
            let labels = Arc::new(SeriesLabels { series, datasource: None, ..(*current.reading.labels).clone() });
            Reading { labels, ..current.reading.clone() }
        }));
        own.sort_by_cached_key(|it| {
            (it.labels.series.clone(), gridpost_decide::digest_of_labels(&it.labels), it.start)
        });
        all.extend(own);
    }
    all
}

/// Where the namespace that was chosen has its points in a file.
fn row_to_add(id: &DatasourceId, query: &FormFields) -> Result<Option<Value>> {
    let Some(namespace) = parsed::<NamespaceId>(query, "namespace")? else { return Ok(None) };
    let Dates { valid_from, valid_to } = dates_in(query);
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["datasource_id", "valid_from", "valid_to"])?;
    writer.write_record([id.as_str(), &valid_from.unwrap_or_default(), &valid_to.unwrap_or_default()])?;
    Ok(Some(json!({ "namespace": namespace, "rows": String::from_utf8(writer.into_inner()?)? })))
}

impl Console {
    pub(super) async fn point(&self, query: &FormFields) -> Result<Response> {
        let id = id_in(query)?;
        let [from, to] = ["from", "to"].map(|name| query.get(name).map(String::as_str));
        let point = Point::read(&self.stack, &id, from, to).await?;
        let settings = self.stack.settings().await?;
        let dates = |it: Interval| json!({ "from": point.date(it.valid_from), "to": point.date(it.valid_to) });
        let days = &point.report.days;
        let misplaced: Vec<Misplaced> = self.stack.store().all_in(Misplaced::PARTITION.to_owned()).await?;
        let values = json!({
            "id": id,
            "headline": point.headline,
            "range": { "from": days.first().map(|it| it.day), "to": days.last().and_then(|it| it.day.tomorrow().ok()) },
            "after_last_day": point.last_day.and_then(|day| day.tomorrow().ok()),
            "zone": point.zone.iana_name(),
            "owners": Vec::from_iter(point.owners.iter().map(|(held, namespace)| (namespace, dates(*held)))),
            "unowned": point.unowned.intervals().last().copied().map(dates),
            "namespaces": Vec::from_iter(settings.config.namespaces.keys()),
            "row_to_add": row_to_add(&id, query)?,
            "misplaced": misplaced.iter().find(|it| it.datasource_id == id).map(|it| it.readings),
            "days": days,
            "missing_payloads": point.report.missing_payloads,
            "readings": chart::panels(&as_series(&point.report), parsed(query, "series")?.unwrap_or(0)),
            "messages": MessageLine::all(&point.messages),
        });
        self.show("point.html", values)
    }

    pub(super) async fn give_owner(self: &Rc<Self>, form: FormFields) -> Result<Response> {
        let id = id_in(&form)?;
        let namespace: NamespaceId = parsed(&form, "namespace")?.ok_or(Misuse("Choose a namespace.".into()))?;
        let config = &self.stack.settings().await?.config;
        if config.namespaces.get(&namespace).is_some_and(|it| it.has_datasource_file) {
            datasources::interval(config, dates_in(&form))?;
            return self.go_to(&page_with("point", &form, &["id", "namespace", "valid_from", "valid_to"]));
        }
        let (console, back) = (self.clone(), page_of_point(&id));
        // A task of its own, so that a browser which goes on cannot stop it halfway.
        let work = tokio::task::spawn_local(async move {
            let outcome = datasources::give_owner(&console.stack, &id, &namespace, dates_in(&form)).await;
            let text = match &outcome {
                Ok(0) => format!("{namespace} has {id} now."),
                Ok(retried) => {
                    format!("{namespace} has {id} now. Deciding again on {}.", counted(retried, "failed message"))
                }
                Err(error) => format!("That did not work: {}", explained(error)),
            };
            console.actions.tell(text, outcome.is_err(), form);
        });
        work.await?;
        self.go_to(&back)
    }
}
