//! The console, as a browser sees it that draws nothing.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use gridpost_simulation::between;
use gridpost_support::process::{Running, eventually};
use gridpost_support::proxy::{client, send};
use gridpost_support::server::Response;
use serde_json::Value;

use crate::stack::LocalStack;

pub struct Console {
    pub url: String,
    _process: Running,
}

pub struct Page {
    pub html: String,
    /// Below the token.
    pub path: String,
}

fn unescaped(html: &str) -> String {
    let entities = [("&#x2f;", "/"), ("&#x27;", "'"), ("&quot;", "\""), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];
    entities.into_iter().fold(html.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}

fn text_of(html: &str) -> String {
    let pieces = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    Vec::from_iter(unescaped(&String::from_iter(pieces)).split_whitespace()).join(" ")
}

impl Console {
    pub fn of(stack: &LocalStack) -> Self {
        Self::start(stack.command(&[]))
    }

    pub fn start(mut command: Command) -> Self {
        let mut process = Running(command.args(["console", "--json"]).stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self {
            url: serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned(),
            _process: process,
        }
    }

    pub fn origin(&self) -> &str {
        self.url.trim_end_matches('/').rsplit_once('/').unwrap().0
    }

    fn follow(&self, path: &str, response: Response) -> Page {
        match response.headers.iter().find(|(name, _)| *name == "location") {
            Some((_, location)) => self.get(location.splitn(3, '/').last().unwrap()),
            None => Page { html: String::from_utf8(response.body).unwrap(), path: path.to_owned() },
        }
    }

    pub fn get(&self, path: &str) -> Page {
        self.follow(path, send(client().get(format!("{}{path}", self.url))))
    }

    pub fn request(&self, path: &str, form: &[(&str, &str)]) -> reqwest::RequestBuilder {
        client().post(format!("{}{path}", self.url)).header("origin", self.origin()).form(form)
    }

    pub fn post(&self, path: &str, form: &[(&str, &str)]) -> Page {
        self.follow(path, send(self.request(path, form)))
    }

    /// Follows the first link that has these words.
    #[track_caller]
    pub fn click(&self, page: &Page, words: &str) -> Page {
        let link = page.links().into_iter().find(|(text, _)| text.contains(words));
        self.get(&link.unwrap_or_else(|| panic!("no link has {words:?} in: {}", page.text())).1)
    }

    /// Presses a button that pages through a list.
    #[track_caller]
    pub fn turn(&self, page: &Page, label: &str) -> Page {
        let button = page.html.split("<button ").find(|it| it.contains(&format!(">{label}</button>"))).unwrap();
        let [name, value] = ["name=\"", "value=\""].map(|start| between(button, start, "\"").unwrap());
        self.get(&format!("{}&{name}={value}", page.path.split(&format!("&{name}=")).next().unwrap()))
    }

    /// Confirms what a page has counted, and waits for the end.
    pub fn confirm(&self, page: &Page, form: &[(&str, &str)]) -> Page {
        self.post(&page.path, form);
        eventually("the batch", || Some(self.get(&page.path)).filter(|page| !page.text().contains("So far")))
    }
}

impl Page {
    pub fn text(&self) -> String {
        text_of(between(&self.html, "<main>", "</main>").unwrap_or(&self.html))
    }

    /// The words and the path of each below the header.
    pub fn links(&self) -> Vec<(String, String)> {
        let link = |html: &str| {
            let address = unescaped(between(html, "href=\"", "\"")?);
            Some((text_of(between(html, ">", "</a>")?), address.splitn(3, '/').last()?.to_owned()))
        };
        self.html.split_once("<main>").unwrap().1.split("<a ").skip(1).filter_map(link).collect()
    }

    /// The id in each row of its lists of messages.
    pub fn rows(&self) -> Vec<String> {
        self.html
            .split("<tr>")
            .skip(1)
            .filter_map(|row| between(between(row, "", "</tr>")?, "title=\"", "\""))
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.text().contains(words), "no {words:?} in: {}", self.text());
        self
    }

    #[track_caller]
    pub fn lacks(&self, words: &str) -> &Self {
        assert!(!self.text().contains(words), "{words:?} is in: {}", self.text());
        self
    }
}
