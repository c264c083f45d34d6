//! The one way that templates run: strict about unknown names, limited in work, and escaping every value.

mod escaping;
mod filters;
mod library;
mod nodes;
mod placement;
mod references;

pub use escaping::{Escaping, defuse_formula};
pub use library::{Library, ValueTable};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
pub use nodes::node_value;
pub use references::{Reference, references};
use serde::Serialize;

/// About a hundred instructions for each reading of the largest message.
const FUEL: u64 = 60_000_000;
const MAX_OUTPUT_BYTES: usize = 256 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
#[error("template {name}, line {line}: {reason}")]
pub struct TemplateError {
    name: String,
    pub line: usize,
    pub reason: String,
}

pub struct Template<'s> {
    environment: Environment<'s>,
    name: &'s str,
    escaping: Escaping,
}

impl<'s> Template<'s> {
    pub fn parse(name: &'s str, source: &'s str, escaping: Escaping) -> Result<Self, TemplateError> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        // Macros mark their output as safe only while some auto-escaping is on. With a custom one, the built-in
        // filters escape by our formatter. Plain text has none of its own, and may well be HTML.
        environment.set_auto_escape_callback(move |_| match escaping {
            Escaping::Text => AutoEscape::Html,
            _ => AutoEscape::Custom("gridpost".into()),
        });
        environment.set_formatter(move |output, _state, value| Ok(output.write_str(&escaping.apply(value)?)?));
        if escaping != Escaping::Xml {
            environment.add_filter("join", join_as_text);
        }
        if matches!(escaping, Escaping::Csv | Escaping::Json) {
            // Each value is escaped where it is written, which `escape` cannot know.
            for filter in ["e", "escape"] {
                environment.add_filter(filter, |value: Value| value);
            }
        }
        placement::add_to(&mut environment, escaping);
        environment
            .add_template_owned(name, placed(name, source, escaping)?)
            .map_err(|error| describe(name, &error))?;
        Ok(Self { environment, name, escaping })
    }

    /// With all that an interface's templates may use.
    pub fn with(mut self, library: &Library, time_zone: jiff::tz::TimeZone) -> Self {
        library.add_to(&mut self.environment, self.escaping);
        filters::add_to(&mut self.environment, time_zone);
        nodes::add_to(&mut self.environment, self.escaping);
        self
    }

    /// For adding filters and functions.
    pub fn environment(&mut self) -> &mut Environment<'s> {
        &mut self.environment
    }

    pub fn render(&self, context: Value) -> Result<String, TemplateError> {
        let mut output = Limited(Vec::new());
        let template = self.environment.get_template(self.name);
        template
            .and_then(|template| template.render_captured_to(context, &mut output).map(drop))
            .map_err(|error| describe(self.name, &error))?;
        Ok(String::from_utf8_lossy(&output.0).into_owned())
    }
}

/// The variables of the templates for hub requests. Each has those that apply to it.
#[derive(Default, Serialize)]
pub struct HubRequest<'a> {
    pub receiver_ean: &'a str,
    pub message_type: &'a str,
    pub message_types: Vec<&'a str>,
    pub content_types: Vec<&'a str>,
    pub id: &'a str,
    /// Our own acknowledgement, which is XML already.
    #[serde(skip)]
    pub document: &'a str,
}

impl HubRequest<'_> {
    pub fn render(&self, name: &str, source: &str) -> Result<String, TemplateError> {
        let document = Value::from_safe_string(self.document.to_owned());
        Template::parse(name, source, Escaping::Xml)?
            .render(minijinja::context! { document, ..Value::from(Serde(self)) })
    }
}

/// The built-in `join` would escape for HTML and call the result safe.
fn join_as_text(values: Vec<Value>, separator: Option<&str>) -> String {
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(separator.unwrap_or(""))
}

fn placed(name: &str, source: &str, escaping: Escaping) -> Result<String, TemplateError> {
    placement::with_filters(source, escaping).map_err(|line| {
        let reason = "a quote that opens or closes within a block must do both there".to_owned();
        TemplateError { name: name.to_owned(), line, reason }
    })
}

fn describe(name: &str, error: &minijinja::Error) -> TemplateError {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<minijinja::Error>());
    if let Some(in_included) = cause.filter(|cause| cause.name().is_some()) {
        return describe(name, in_included);
    }
    let name = error.name().unwrap_or(name);
    let mut reason = error.kind().to_string();
    if let Some(detail) = error.detail() {
        reason = format!("{reason}: {detail}");
    }
    if let Some(cause) = std::error::Error::source(error) {
        reason = format!("{reason}: {cause}");
    }
    TemplateError { name: name.to_owned(), line: error.line().unwrap_or(1), reason }
}

fn invalid(reason: impl ToString) -> minijinja::Error {
    minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, reason.to_string())
}

struct Limited(Vec<u8>);

impl std::io::Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(std::io::Error::other(format!("the output passes {} MiB", MAX_OUTPUT_BYTES >> 20)));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
