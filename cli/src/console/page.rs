//! Responses. Every value in a template is escaped, and the policy allows no script even if one were not.

use anyhow::Result;
use gridpost_domain::{counted, printable_lines};
use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{CONTENT_DISPOSITION, CONTENT_TYPE, HeaderValue, LOCATION, REFRESH};
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use crate::output;

pub(super) type Response = hyper::Response<Full<Bytes>>;

const PROTECTIONS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

macro_rules! templates {
    ($($name:literal),+) => { &[$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),+] };
}

const TEMPLATES: &[(&str, &str)] = templates!(
    "layout", "parts", "charts", "error", "overview", "search", "message", "queues", "batch", "hubs", "missing",
    "history", "revision", "point", "reassign"
);

pub(super) struct Pages(Environment<'static>);

impl Pages {
    pub fn new(base: &str, stack: &str) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.add_global("base", minijinja::Value::from_safe_string(base.to_owned()));
        environment.add_global("stack", stack);
        environment.add_filter("age", output::age);
        environment.add_filter("time", |text: &str| text.parse().map_or(text.to_owned(), output::time));
        environment.add_filter("grouped", grouped);
        environment.add_filter("counted", |count: u64, noun: &str| counted(grouped(count), noun));
        environment.add_function("address", address);
        for &(name, source) in TEMPLATES {
            environment.add_template(name, source)?;
        }
        Ok(Self(environment))
    }

    pub fn render(&self, status: StatusCode, template: &str, values: &Value) -> Result<Response> {
        let html = self.0.get_template(template)?.render(minijinja::Value::from(Serde(values)))?;
        Ok(response(status, "text/html; charset=utf-8", printable_lines(&html)))
    }

    pub fn error(&self, status: StatusCode, reason: &str) -> Response {
        self.render(status, "error.html", &json!({ "reason": reason, "notice": null, "now": null }))
            .unwrap_or_else(|_| text(status, reason))
    }
}

/// 12345 as 12,345.
fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A query of these values, without those that are none.
fn address(values: minijinja::Value, more: Kwargs) -> Result<String, minijinja::Error> {
    let mut query = url::form_urlencoded::Serializer::for_suffix("?".to_owned(), 1);
    for values in [values, more.into()] {
        for name in values.try_iter()? {
            let value = values.get_item(&name)?;
            if !value.is_none() {
                query.append_pair(&name.to_string(), &value.to_string());
            }
        }
    }
    Ok(query.finish())
}

fn response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    for (name, value) in PROTECTIONS.into_iter().chain([(CONTENT_TYPE.as_str(), content_type)]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) fn text(status: StatusCode, text: &str) -> Response {
    response(status, "text/plain; charset=utf-8", text.to_owned())
}

/// The browser asks for the page again after that long.
pub(super) fn refreshing(mut response: Response, seconds: u16) -> Response {
    response.headers_mut().insert(REFRESH, seconds.into());
    response
}

pub(super) fn stylesheet() -> Response {
    response(StatusCode::OK, "text/css", include_str!("templates/style.css"))
}

pub(super) fn redirect(path: &str) -> Result<Response> {
    let mut response = text(StatusCode::SEE_OTHER, "");
    response.headers_mut().insert(LOCATION, path.parse()?);
    Ok(response)
}

/// Never shown in the browser, where XML can hold a page.
pub(super) fn download(file_name: &str, bytes: Bytes) -> Result<Response> {
    let mut response = response(StatusCode::OK, "application/octet-stream", bytes);
    response.headers_mut().insert(CONTENT_DISPOSITION, format!("attachment; filename=\"{file_name}\"").parse()?);
    Ok(response)
}
