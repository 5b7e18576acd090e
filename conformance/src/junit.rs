//! Reports as JUnit XML, which most CI systems can show.
//!
//! ```
//! use lanfirst_conformance::junit::{Case, Status, write};
//!
//! let mut xml = Vec::new();
//! write(&mut xml, "vectors", &[Case::new("bep6", "a < b", Status::Failed, "no\u{1b}")])?;
//! assert!(String::from_utf8_lossy(&xml).contains(r#"<failure message="no\u{1b}"/>"#));
//! # Ok::<(), std::io::Error>(())
//! ```

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::probe::Verdict;

/// One test's result.
#[derive(Clone, Debug)]
pub struct Case {
    class: String,
    name: String,
    status: Status,
    message: String,
}

/// JUnit has no word for a known failure or an unsupported operation, so those count as skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

impl Case {
    /// A test in a `class` of tests. Characters that XML cannot hold, or a terminal would obey, are spelt out.
    pub fn new(class: &str, name: &str, status: Status, message: &str) -> Self {
        Self { class: plain(class), name: plain(name), status, message: plain(message) }
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Passed,
            Verdict::Fail(_) => Self::Failed,
            Verdict::NotObservable => Self::Skipped,
        }
    }
}

/// Writes a document with one suite.
pub fn write(out: impl Write, suite: &str, cases: &[Case]) -> io::Result<()> {
    let count = |status| cases.iter().filter(|case| case.status == status).count().to_string();
    let (name, tests) = (plain(suite), cases.len().to_string());
    let (failures, skipped) = (count(Status::Failed), count(Status::Skipped));
    let attributes = [("name", &name[..]), ("tests", &tests), ("failures", &failures), ("skipped", &skipped)];
    let mut xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(attributes);
        suite.write_inner_content(|xml| cases.iter().try_for_each(|case| write_case(xml, case))).map(drop)
    })?;
    xml.get_mut().write_all(b"\n")
}

fn write_case(xml: &mut Writer<impl Write>, Case { class, name, status, message }: &Case) -> io::Result<()> {
    let case = xml.create_element("testcase").with_attributes([("classname", &class[..]), ("name", name)]);
    if *status == Status::Passed && message.is_empty() {
        return case.write_empty().map(drop);
    }
    let written = case.write_inner_content(|xml| {
        let inner = match status {
            Status::Passed => {
                return xml.create_element("system-out").write_text_content(BytesText::new(message)).map(drop);
            }
            Status::Failed => xml.create_element("failure"),
            Status::Skipped => xml.create_element("skipped"),
        };
        inner.with_attribute(("message", &message[..])).write_empty().map(drop)
    });
    written.map(drop)
}

fn plain(text: &str) -> String {
    let spelt = |c: char| if matches!(c, ' '..='~') { c.to_string() } else { c.escape_default().to_string() };
    text.chars().map(spelt).collect()
}
