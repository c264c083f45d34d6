//! The built-in type `gridpost.withdrawal`. `docs/withdrawal.xsd` describes its XML.

use std::collections::BTreeSet;

use gridpost_domain::{Code, DatasourceId, OnNoReceiver, Problem, ResolvedNamespace, Target, Tenure, choose_targets};
use gridpost_ledger::commands::{Acceptance, Decision};
use gridpost_ledger::{Findings, Outline, Placement};
use gridpost_xml::{Element, Tree, Unwrapped};

use crate::case::Case;
use crate::classify::unknown_namespace;
use crate::outcome::{AcceptedContent, Outcome, Product};
use crate::record::{Content, Withdrawn};

const XML_NAMESPACE: &str = "urn:gridpost:withdrawal:1";

pub fn withdrawal_document(point: &DatasourceId, time: &Tenure) -> String {
    let mut text = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Withdrawal xmlns=\"{XML_NAMESPACE}\">\n");
    let point = gridpost_xml::escape(point);
    for interval in time.intervals() {
        let start = interval.start();
        let end = interval.end();
        text += &format!(
            "  <Withdrawn><datasource>{point}</datasource><start>{start}</start><end>{end}</end></Withdrawn>\n"
        );
    }
    text + "</Withdrawal>\n"
}

pub(crate) fn read_withdrawal(tree: &Tree<'_>) -> Result<AcceptedContent, Problem> {
    let read = |element: Element<'_>| {
        let time = |name| element.text_at(name)?.parse().ok();
        Some(Withdrawn { datasource: element.text_at("datasource")?.into(), start: time("start")?, end: time("end")? })
    };
    let withdrawn: Option<Vec<Withdrawn>> = tree.root().children().map(read).collect();
    let withdrawn = withdrawn.ok_or_else(|| Problem::new(Code::SchemaInvalid, "it is no withdrawal"))?;
    let datasources = Vec::from_iter(BTreeSet::from_iter(withdrawn.iter().map(|it| it.datasource.clone())));
    let outlines =
        datasources.iter().map(|point| Outline { point: point.clone(), runs: Vec::new(), values: None }).collect();
    Ok(AcceptedContent {
        content: Content { datasources, withdrawn, ..Content::default() },
        outlines,
        arrivals: Vec::new(),
    })
}

impl Case<'_> {
    /// It is about what is no longer its namespace's, and so passes no check of owners.
    pub(crate) fn decide_withdrawal(&self) -> Outcome {
        let namespace = ResolvedNamespace(self.message.polled().0.clone());
        let placement = Placement::Resolved { namespace, reason: "it had these readings".to_owned() };
        let findings = Findings { placement, datasources: self.message.datasources().to_vec(), ..Findings::default() };
        match self.accept_withdrawal() {
            Ok((acceptance, content)) => {
                Outcome { findings, decision: Decision::Accept(acceptance), product: Product::Accepted(content) }
            }
            Err(problem) => Outcome { findings, decision: Decision::Fail(problem), product: Product::Nothing },
        }
    }

    fn accept_withdrawal(&self) -> Result<(Acceptance, AcceptedContent), Problem> {
        let namespace = &self.message.polled().0;
        let routes = &self.config.namespaces.get(namespace).ok_or_else(|| unknown_namespace(namespace))?.routes;
        let own = routes.iter().enumerate().filter(|(_, route)| route.message_type == *self.message.message_type());
        let matched = match self.message.only_pair() {
            Some(pair) => vec![Target { pair: pair.clone(), route: None }],
            None => own.map(|(index, route)| Target { pair: route.pair.clone(), route: Some(index) }).collect(),
        };
        let document = Unwrapped::of(self.payload)?;
        let tree = document.parse()?;
        let acceptance = Acceptance {
            root: tree.root_name(),
            targets: choose_targets(matched, &OnNoReceiver::Ignore, self.message.qos())?,
            business_keys: Vec::new(),
            skips_record: false,
            owners_edition: self.lookups.owners_edition(),
        };
        Ok((acceptance, read_withdrawal(&tree)?))
    }
}
