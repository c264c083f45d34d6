//! Generated expressions over generated documents, against libxml2. `SEEDS=1..50` runs more of them.

use fastrand::Rng;
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, python};
use gridpost_xml::{Document, Node, NodeSelection, Payload, XmlNamespaces};
use serde_json::{Value, json};

const NAMES: &str = "m:a|m:a|m:b|m:b|m:c|o:a|div|m:reëel";
/// No exponents, which libxml2 reads and XPath does not, and no fractions that its arithmetic would round.
const TEXTS: &str = "1|2|2|3|10|-4|0|0.5| 7 |007|x|x y| x  y |é😀|true|NaN|1,5";
const AXES: &str = "||||child::|descendant::|descendant-or-self::|parent::|ancestor::|ancestor-or-self::|self::\
|following-sibling::|preceding-sibling::|following::|preceding::";

struct Generator(Rng);

impl Generator {
    fn pick(&mut self, options: &'static str) -> &'static str {
        self.0.choice(options.split('|').collect::<Vec<_>>()).unwrap()
    }

    fn element(&mut self, depth: u8) -> String {
        let name = self.pick(NAMES);
        let attribute = |key| if self.0.bool() { format!(" {key}='{}'", self.pick(TEXTS)) } else { String::new() };
        let attributes = ["k", "o:k"].map(attribute).concat();
        let children: String = (0..self.0.u8(depth.min(2)..=depth + 1)).map(|_| self.child(depth)).collect();
        format!("<{name}{attributes}>{children}</{name}>")
    }

    fn child(&mut self, depth: u8) -> String {
        match self.0.u8(..12) {
            0 => format!("<!--{}-->", self.pick("1|note")),
            1 => "<?p 2?>".to_owned(),
            2 => format!("<![CDATA[{}]]>", self.pick(TEXTS)),
            4.. if depth > 0 => self.element(depth - 1),
            _ => self.pick(TEXTS).to_owned(),
        }
    }

    fn document(&mut self) -> String {
        format!("<m:a xmlns:m='urn:m' xmlns:o='urn:o' xml:lang='nl-BE'>{}{}</m:a>", self.element(3), self.element(2))
    }

    fn step(&mut self, depth: u8) -> String {
        let test = match self.0.u8(..12) {
            0 => return self.pick(".|..|..").to_owned(),
            1..=4 => self.pick("*|*|m:*|node()|text()|comment()|processing-instruction()|processing-instruction('p')"),
            _ => self.pick(NAMES),
        };
        format!("{}{test}{}", self.pick(AXES), self.predicates(depth))
    }

    fn predicates(&mut self, depth: u8) -> String {
        let count = if depth == 0 { 0 } else { self.0.u8(..6).saturating_sub(3) };
        let predicate = |_| match self.0.u8(..3) {
            0 => format!("[{}]", self.pick("1|2|last()|last() - 1|position() > 1|position() mod 2 = 1")),
            _ => format!("[{}]", self.any(depth - 1, true)),
        };
        (0..count).map(predicate).collect()
    }

    /// libxml2 goes wrong on the sideways axes of an attribute, so one only ends a path or leads back up.
    fn nodes(&mut self, depth: u8, is_nested: bool) -> String {
        let start = match self.0.u8(..10) {
            0 if depth > 0 => {
                format!("({} | {})/", self.elements(depth - 1, is_nested), self.elements(depth - 1, is_nested))
            }
            1 if depth > 0 => return format!("({}){}", self.nodes(depth - 1, is_nested), self.predicates(depth)),
            2 if depth > 0 => {
                return format!("({} | {})", self.nodes(depth - 1, is_nested), self.nodes(depth - 1, is_nested));
            }
            _ => return self.elements(depth, is_nested) + self.pick("||||||/@k|/@*|/@o:k/.."),
        };
        start + &self.step(depth)
    }

    fn elements(&mut self, depth: u8, is_nested: bool) -> String {
        let mut path =
            self.pick(if is_nested { "||||../|.//|//|/*/" } else { "//|//|//|/*/|/" }).to_owned() + &self.step(depth);
        for _ in 0..self.0.u8(..4).saturating_sub(1) {
            path = path + self.pick("/|/|//") + &self.step(depth);
        }
        path
    }

    /// Never of a number that was worked out, since libxml2 prints those its own way.
    fn text(&mut self, depth: u8, is_nested: bool) -> String {
        let Some(less) = depth.checked_sub(1) else { return format!("'{}'", self.pick(TEXTS)) };
        match self.0.u8(..10) {
            0 => format!("{}({})", self.pick("name|local-name|namespace-uri"), self.nodes(less, is_nested)),
            1 => format!("{}({})", self.pick("string|normalize-space"), self.text(less, is_nested)),
            2 => format!(
                "{}({}, {})",
                self.pick("concat|substring-before|substring-after"),
                self.text(less, is_nested),
                self.text(less, is_nested)
            ),
            3 => format!(
                "substring({}, {}, {})",
                self.text(less, is_nested),
                self.number(less, is_nested),
                self.number(less, is_nested)
            ),
            4 => format!("translate({}, 'x1é1', '2Y')", self.text(less, is_nested)),
            5 => format!("string({})", self.truth(less, is_nested)),
            6 if is_nested => self.pick("name()|local-name()|string()|normalize-space()|@k|.").to_owned(),
            _ => self.nodes(less, is_nested),
        }
    }

    fn number(&mut self, depth: u8, is_nested: bool) -> String {
        let Some(less) = depth.checked_sub(1) else { return self.pick("0|1|2|3|1.5|.5|10").to_owned() };
        match self.0.u8(..7) {
            0 | 1 => format!("{}({})", self.pick("count|count|sum"), self.nodes(less, is_nested)),
            2 => format!("{}({})", self.pick("number|floor|ceiling|round"), self.any(less, is_nested)),
            3 => format!("string-length({})", self.text(less, is_nested)),
            4 => format!("-({})", self.any(less, is_nested)),
            _ => format!(
                "(({}) {} ({}))",
                self.any(less, is_nested),
                self.pick("+|-|*|div|mod"),
                self.any(less, is_nested)
            ),
        }
    }

    fn truth(&mut self, depth: u8, is_nested: bool) -> String {
        let Some(less) = depth.checked_sub(1) else { return self.pick("true()|false()").to_owned() };
        match self.0.u8(..10) {
            0 => format!("{}({})", self.pick("not|boolean"), self.any(less, is_nested)),
            1 => format!(
                "{}({}, {})",
                self.pick("contains|starts-with"),
                self.text(less, is_nested),
                self.text(less, is_nested)
            ),
            2 if is_nested => self.pick("lang('nl')|lang('NL-be')|lang('n')").to_owned(),
            3 => {
                let mut chain = self.any(less, is_nested);
                for _ in 0..self.0.u8(2..5) {
                    chain += &format!(" {} {}", self.pick("=|!=|<|<=|>|>=|and|or"), self.any(less / 2, is_nested));
                }
                format!("({chain})")
            }
            _ => format!(
                "({} {} {})",
                self.any(less, is_nested),
                self.pick("=|=|!=|<|<=|>|>=|and|or"),
                self.any(less, is_nested)
            ),
        }
    }

    fn any(&mut self, depth: u8, is_nested: bool) -> String {
        [Self::nodes, Self::nodes, Self::text, Self::number, Self::truth, Self::truth][self.0.usize(..6)](
            self, depth, is_nested,
        )
    }
}

fn agrees(ours: &NodeSelection, theirs: &Value) -> bool {
    match ours {
        NodeSelection::Nodes(nodes) => json!(nodes.iter().map(Node::text).collect::<Vec<_>>()) == *theirs,
        NodeSelection::Text(text) => theirs == text,
        NodeSelection::Boolean(value) => theirs == value,
        NodeSelection::Number(number) => {
            theirs["number"].as_str().map(|text| text.parse::<f64>().unwrap()).is_some_and(|it| {
                it == *number || it.is_nan() && number.is_nan() || (it - number).abs() <= it.abs() * 1e-14
            })
        }
    }
}

#[test]
fn ten_thousand_expressions_have_the_value_that_libxml2_gives_them() {
    let prefixes =
        XmlNamespaces::from([("m", "urn:m"), ("o", "urn:o")].map(|(prefix, uri)| (prefix.into(), uri.into())));
    for seed in gridpost_simulation::seeds(1) {
        let mut generator = Generator(Rng::with_seed(seed));
        let folder = Folder::empty();
        let case = |_| (generator.document(), (0..100).map(|index| generator.any(1 + index % 3, false)).collect());
        let cases: Vec<(String, Vec<String>)> = (0..100).map(case).collect();
        let file = folder.write("cases.json", json!(cases).to_string());
        let mut theirs = Ran::of(python("checks", "libxml2_xpath.py").arg(file)).expect(0).lines().into_iter();
        let mut differences = Vec::new();
        let mut selections = 0;
        for (text, expressions) in &cases {
            let document = Document::extract(Payload::new(text.as_bytes())).unwrap();
            let root = Node::of_document(document, |_| prefixes.clone()).unwrap();
            for expression in expressions {
                let theirs = theirs.next().unwrap();
                let ours = root.select(expression);
                selections += usize::from(theirs.as_array().is_some_and(|nodes| !nodes.is_empty()));
                if !ours.as_ref().is_ok_and(|ours| agrees(ours, &theirs)) {
                    differences.push(format!("{expression}\n  is {theirs} ({:?})\n  in {text}", ours.err()));
                }
            }
        }
        differences.sort_by_key(|it| it.find('\n'));
        assert!(
            differences.is_empty(),
            "seed {seed}, {} differ:\n{}",
            differences.len(),
            differences[..differences.len().min(8)].join("\n")
        );
        assert!(selections > 1000, "only {selections} selected any node");
    }
}
