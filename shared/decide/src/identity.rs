//! Reads what a document is known by. The ledger holds that against those that it has accepted.

use std::collections::BTreeSet;

use gridpost_config::{IdentityPaths, TypeMatch};
use gridpost_domain::{Code, NamespaceId, Problem, Version, digest_parts, shorten};
use gridpost_ledger::{BusinessKey, Issue};
use gridpost_market::instant;
use gridpost_market::rules::Codes;
use gridpost_xml::{Tree, XPaths};

use crate::case::Case;
use crate::classify::calendar_of;
use crate::ownership::Parsed;
use crate::values::misconfigured;

const POINTS_IN_A_KEY: usize = 8;

impl Case<'_> {
    /// `whole` is the namespace of a document that is not split, and its type there.
    ///
    /// One version may be split and the next not, or be another owner's. So it counts in the polled namespace too.
    pub(crate) fn business_keys(
        &self,
        parsed: &Parsed<'_>,
        whole: Option<(&NamespaceId, TypeMatch<'_>)>,
    ) -> Result<Vec<BusinessKey>, Problem> {
        if self.message.is_excerpt() {
            return Ok(Vec::new());
        }
        let Parsed { tree, polled_type, datasources, .. } = *parsed;
        let own = whole.map(|(namespace, found)| ("whole", namespace, found));
        let polled = &self.message.polled().0;
        let is_anothers_readings =
            polled_type.version.time_series.is_some() && whole.is_some_and(|(owner, _)| owner != polled);
        let polled = if polled_type.settings.splits() {
            Some(("polled", polled, polled_type))
        } else {
            is_anothers_readings.then_some(("whole", polled, polled_type))
        };
        let first_points = BTreeSet::from_iter(datasources).into_iter().take(POINTS_IN_A_KEY);
        let points = Vec::from_iter(first_points.map(|point| digest_parts(&[point])[..6].to_owned()));
        let mut business_keys = Vec::new();
        let mut fingerprint = None;
        for (scope, namespace, found) in own.into_iter().chain(polled) {
            let Some(paths) = &found.version.identity else { continue };
            let (key, version) = read(tree, found, paths)?;
            let fingerprint = fingerprint.get_or_insert_with(|| tree.fingerprint()).clone();
            let format = self.code_format(polled_type);
            business_keys.push(BusinessKey {
                key: digest_parts(&[scope, namespace.as_str(), found.name.as_str(), &key]),
                values: digest_parts(&[&key])[..16].to_owned(),
                issue: Issue {
                    version,
                    fingerprint,
                    owner: whole.map(|(owner, _)| owner.clone()),
                    points: points.clone(),
                },
                conflicting_code: Codes::CONFLICTING_VERSION.of(format),
                outdated_code: Codes::OUTDATED_VERSION.of(format),
            });
        }
        Ok(business_keys)
    }
}

fn read(tree: &Tree<'_>, found: TypeMatch<'_>, paths: &IdentityPaths) -> Result<(String, Option<Version>), Problem> {
    let xpaths = XPaths::new(&found.version.xml_namespaces);
    let unknown = |detail: String| Problem::new(Code::NoIdentity, detail);
    let mut parts = Vec::new();
    let mut is_blank = true;
    for expression in &paths.key {
        let values = xpaths.values(tree, expression).map_err(misconfigured)?;
        let values = Vec::from_iter(values.iter().map(|value| value.trim()));
        let is_empty = values.iter().all(|value| value.is_empty());
        // Documents that lack it would all be taken for one.
        if is_empty && xpaths.gives_nodes(expression) {
            return Err(unknown(format!(
                "the key's `{expression}` finds nothing; if it may, write string({expression})"
            )));
        }
        is_blank &= is_empty;
        parts.push(digest_parts(&values));
    }
    if is_blank {
        return Err(unknown("no part of its key has a value".to_owned()));
    }
    let Some(expression) = &paths.version else { return Ok((parts.concat(), None)) };
    let text = xpaths.first_value(tree, expression).map_err(misconfigured)?.unwrap_or_default();
    let text = text.trim();
    let time_zone = calendar_of(found)?.zone;
    match Version::number(text).or_else(|| instant(text, &time_zone).ok().map(Version::Time)) {
        Some(version) => Ok((parts.concat(), Some(version))),
        None => {
            Err(unknown(format!("its version `{expression}` is {:?}, which is no number or time", shorten(text, 40))))
        }
    }
}
