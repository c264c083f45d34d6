//! Values that several kinds of file share.

use std::time::Duration;

use gridpost_domain::{ConnectionId, Ean13, RetryPolicy, digest_parts};
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use crate::report::Location;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// What is left of a function's default time when its last attempt starts.
const LONGEST_UNCUT_TIMEOUT: Duration = Duration::from_secs(40);
const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// a duration such as "500ms", "30s", "5m" or "2h"
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // To humantime a capital M is a month, which nobody means here.
        let duration = humantime::parse_duration(&text.to_lowercase()).ok();
        let usable = duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST_DURATION);
        usable.map(Self).ok_or_else(|| format!("{text:?} is not a duration up to a year"))
    }
}

/// printable ASCII text in quotes, as a header holds it
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct HeaderText(pub String);

impl TryFrom<String> for HeaderText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_printable = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        is_printable.then_some(Self(text)).ok_or("it holds a line break or a character outside ASCII")
    }
}

/// a code of three characters, in quotes
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct MarketCode(pub String);

impl TryFrom<String> for MarketCode {
    type Error = String;

    fn try_from(code: String) -> Result<Self, String> {
        if code.chars().count() == 3 { Ok(Self(code)) } else { Err(format!("{code:?} does not fit the schema")) }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RetryKeys {
    #[schemars(range(min = 1, max = 100_000))]
    max_attempts: Option<u32>,
    first_delay: Option<Span>,
    max_delay: Option<Span>,
}

pub(super) fn retry(keys: Option<RetryKeys>, owner: &Location<'_>) -> RetryPolicy {
    let default = RetryPolicy::default();
    let Some(RetryKeys { max_attempts, first_delay, max_delay }) = keys else { return default };
    let first = first_delay.map(|it| it.0);
    let max = max_delay.map(|it| it.0);
    if first.zip(max).is_some_and(|(first, max)| first > max) {
        owner.key("retry.first_delay").error("it is longer than `max_delay`", "shorten it, or lengthen `max_delay`");
    }
    let max_attempts = max_attempts.unwrap_or(default.max_attempts);
    let first_delay = first.unwrap_or(default.first_delay);
    RetryPolicy { max_attempts, first_delay, max_delay: max.unwrap_or(default.max_delay.max(first_delay)) }
}

pub(super) fn timeout(given: Option<Span>, owner: &Location<'_>) -> Duration {
    let timeout = given.map_or(DEFAULT_TIMEOUT, |it| it.0);
    if timeout > LONGEST_UNCUT_TIMEOUT {
        owner.key("timeout").warning(
            "a call is cut short when its function's time runs out, which by default can be after 40s",
            "raise the stack's WorkerTimeoutSeconds and PollTimeoutSeconds to match",
        );
    }
    timeout
}

pub(super) fn ean(given: Option<Ean13>, place: Location<'_>) -> Option<Ean13> {
    if let Some(ean) = given.as_ref().filter(|ean| !ean.has_valid_check_digit()) {
        place.warning(format!("{ean} has a wrong check digit"), "compare it with the party's registration");
    }
    given
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(super) fn url(given: Option<Url>, place: Location<'_>, allow_plaintext: Option<bool>) -> Option<Url> {
    let url = given?;
    match url.scheme() {
        _ if url.password().is_some() || !url.username().is_empty() => {
            place.refuse("the address holds credentials", "move them to `auth`, which keeps them secret")
        }
        _ if url.host_str().is_some_and(|host| host.contains(['$', '{'])) => {
            place.refuse("no server has this name", "write the server's name itself")
        }
        "https" => Some(url),
        "http" if is_loopback(&url) || allow_plaintext == Some(true) => Some(url),
        "http" => place.refuse("plain http:// is not encrypted", "use https://, or set \"allow_plaintext\": true"),
        other => place.refuse(format!("`{other}:` is not a web address"), "set it to an https:// address"),
    }
}

/// A connection's secret is named after its server, so that it can never be sent to the address that it replaces.
pub(super) fn prefix_for_secrets(id: &ConnectionId, server: &str) -> String {
    format!("hub/connections/{id}-{}", &digest_parts(&[server])[..8])
}

/// The key `time_zone` of this block, if it names one.
pub(super) fn time_zone(name: Option<String>, block: &Location<'_>) -> Option<String> {
    let name = name?;
    if jiff::tz::TimeZone::get(&name).is_err() {
        let problem = format!("unknown time zone {name:?}");
        return block.key("time_zone").refuse(problem, "use a name such as Europe/Amsterdam");
    }
    Some(name)
}
