//! Whether ruamel.yaml's safe loader would load a file.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span};

use super::finding::Problem;
use super::markup;
use crate::pre_commit::lenient_yaml;

const SCALAR_TAGS: &[&str] = &[
    "str",
    "int",
    "float",
    "bool",
    "null",
    "binary",
    "timestamp",
    "merge",
];
const COLLECTION_TAGS: &[&str] = &["map", "seq", "set", "omap", "pairs"];

/// As much of a loaded value as decides whether loading fails.
#[derive(Clone)]
enum Loaded {
    /// A letter for the type, then the value. Two keys have the same text if Python takes them for equal.
    Scalar(String),
    /// A plain `<<` or `=`, which mean something only as keys.
    Special(&'static str),
    List {
        only_maps: bool,
        /// Its items as one text, if they are all scalars. Only such a list can be a key.
        scalars: Option<String>,
    },
    Map,
}

/// A list or a mapping whose end has not been read yet.
struct OpenCollection {
    anchor: usize,
    loaded: Loaded,
    is_flow: bool,
    keys: HashSet<String>,
    /// The key whose value comes next.
    key: Option<Loaded>,
}

/// Follows the parser's events as far as is needed to tell whether loading would fail.
#[derive(Default)]
struct Loader {
    multiple_documents: bool,
    syntax_only: bool,
    /// The whole text if it has a tab, and else empty. Spans count characters, not bytes.
    chars: Vec<char>,
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Loaded>,
    documents: usize,
    previous_end: usize,
}

pub fn check(bytes: &[u8], multiple_documents: bool, syntax_only: bool) -> Result<(), Problem> {
    // The Python hook opens the file as UTF-8, so it refuses UTF-16.
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    if is_malformed {
        return Err(markup::malformed(&text, encoding_rs::UTF_8));
    }

    if let Some(at) = text.find(is_forbidden) {
        return Err(invalid(
            gates_host::bytes::line_at(text.as_bytes(), at),
            "it holds a control character",
        ));
    }

    let load = |text: &str| load(text, multiple_documents, syntax_only);
    load(&text).or_else(|_| load(&lenient_yaml::repaired(&text)))
}

fn invalid(line: usize, reason: &str) -> Problem {
    Problem::at(line, format!("not valid YAML: {reason}"))
}

fn load(text: &str, multiple_documents: bool, syntax_only: bool) -> Result<(), Problem> {
    let mut loader = Loader {
        multiple_documents,
        syntax_only,
        ..Loader::default()
    };
    if text.contains('\t') {
        loader.chars = text.chars().collect();
    }

    let mut options = Options::default();

    // An unknown alias is an error in loading, not in syntax.
    options.emit_unresolved_aliases = syntax_only;
    for parsed in Parser::new_from_str_with_options(text, options) {
        let (event, span) =
            parsed.map_err(|error| invalid(error.marker().line(), &error.info()))?;
        loader
            .accept(&event, &span)
            .map_err(|reason| invalid(span.start.line(), &reason))?;
    }
    Ok(())
}

fn is_forbidden(c: char) -> bool {
    (c.is_control() && !"\t\n\r\u{85}".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

impl Loader {
    fn accept(&mut self, event: &Event, span: &Span) -> Result<(), String> {
        if self.has_forbidden_tab_before(event, span) {
            return Err("a tab stands where only spaces may".to_owned());
        }

        self.previous_end = self.previous_end.max(span.end.index());
        let tag = self.checked_tag(event)?;
        let anchor = event.anchor_id().unwrap_or(0);
        match event {
            Event::DocumentStart { .. } => {
                if self.documents > 0 && !self.multiple_documents {
                    return Err(
                        "a second document (--allow-multiple-documents allows it)".to_owned()
                    );
                }
                self.documents += 1;
            }
            Event::MappingStart { .. } => self.start_collection(anchor, Loaded::Map, span),
            Event::SequenceStart { .. } => {
                self.start_collection(
                    anchor,
                    Loaded::List {
                        only_maps: true,
                        scalars: Some("l".to_owned()),
                    },
                    span,
                );
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                if let Some(closed) = self.open.pop() {
                    self.finish_value(closed.anchor, closed.loaded)?;
                }
            }
            _ if self.syntax_only => {}
            Event::Alias { anchor_id, .. } => {
                let value = self.anchors.get(anchor_id).cloned().unwrap_or(Loaded::Map);
                self.finish_value(anchor, value)?;
            }
            _ => {
                if let Some((text, style)) = event.scalar() {
                    let value = scalar(
                        text,
                        matches!(style, ScalarStyle::Plain { .. }),
                        tag.as_deref(),
                    )?;
                    self.finish_value(anchor, value)?;
                }
            }
        }
        Ok(())
    }

    /// YAML 1.2 allows a tab between tokens, but ruamel.yaml does so only inside brackets.
    fn has_forbidden_tab_before(&self, event: &Event, span: &Span) -> bool {
        let in_brackets = self.open.iter().any(|open| open.is_flow);
        let is_block_scalar = matches!(
            event.scalar(),
            Some((_, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }))
        );
        if in_brackets || is_block_scalar {
            return false;
        }

        let gap = self
            .chars
            .get(self.previous_end..span.start.index())
            .unwrap_or_default();
        let has_tab_before_comment =
            |line: &[char]| line.iter().take_while(|&&c| c != '#').any(|&c| c == '\t');

        gap.split(|&c| c == '\n').any(has_tab_before_comment)
    }

    /// The event's tag, without the standard prefix. The safe loader refuses a tag that it does not know.
    fn checked_tag(&self, event: &Event) -> Result<Option<String>, String> {
        let Some(tag) = event.tag().filter(|tag| tag.original() != "!") else {
            return Ok(None);
        };

        let name: String = match tag.suffix_in_namespace("tag:yaml.org,2002:") {
            Some(suffix) => suffix.into(),
            None => tag.original(),
        };

        let known = if event.scalar().is_some() {
            SCALAR_TAGS
        } else {
            COLLECTION_TAGS
        };

        if !self.syntax_only && !known.contains(&name.as_str()) {
            return Err(format!("the tag `{name}` is unknown (--unsafe allows it)"));
        }
        Ok(Some(name))
    }

    fn start_collection(&mut self, anchor: usize, loaded: Loaded, span: &Span) {
        self.anchors.insert(anchor, loaded.clone());
        let is_flow = matches!(self.chars.get(span.start.index()), Some('[' | '{'));
        self.open.push(OpenCollection {
            anchor,
            loaded,
            is_flow,
            keys: HashSet::new(),
            key: None,
        });
    }

    /// `anchor` is 0 for a value that has none.
    fn finish_value(&mut self, anchor: usize, value: Loaded) -> Result<(), String> {
        if anchor != 0 {
            self.anchors.insert(anchor, value.clone());
        }
        if self.syntax_only {
            return Ok(());
        }

        add_to_parent(self.open.last_mut(), value)
    }
}

fn add_to_parent(parent: Option<&mut OpenCollection>, value: Loaded) -> Result<(), String> {
    let is_key = parent
        .as_ref()
        .is_some_and(|parent| matches!(parent.loaded, Loaded::Map) && parent.key.is_none());
    if !is_key && let Loaded::Special(text) = &value {
        return Err(format!(
            "a plain `{text}` cannot be a value; put it in quotes"
        ));
    }

    let Some(parent) = parent else { return Ok(()) };
    if let Loaded::List { only_maps, scalars } = &mut parent.loaded {
        *only_maps &= matches!(value, Loaded::Map);
        *scalars = match (scalars.take(), &value) {
            (Some(items), Loaded::Scalar(item)) => Some(items + item + ","),
            _ => None,
        };
        return Ok(());
    }

    let Some(key) = parent.key.take() else {
        return add_key(parent, value);
    };

    let can_be_merged = matches!(
        value,
        Loaded::Map
            | Loaded::List {
                only_maps: true,
                ..
            }
    );
    if matches!(key, Loaded::Special("<<")) && !can_be_merged {
        return Err("`<<` takes a mapping, or a list of them".to_owned());
    }
    Ok(())
}

fn add_key(mapping: &mut OpenCollection, key: Loaded) -> Result<(), String> {
    let typed_text = match &key {
        Loaded::Scalar(text)
        | Loaded::List {
            scalars: Some(text),
            ..
        } => text.clone(),
        Loaded::Special(text) => format!("m{text}"),
        Loaded::Map | Loaded::List { scalars: None, .. } => {
            return Err("a mapping cannot be a key (is this a template?)".to_owned());
        }
    };

    if let Some(duplicate) = mapping.keys.replace(typed_text) {
        return Err(format!("the key `{}` is there twice", &duplicate[1..]));
    }

    mapping.key = Some(key);
    Ok(())
}

fn number(text: &str) -> Option<f64> {
    let digits = text.replace('_', "");
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(rest) = digits.strip_prefix(prefix)
            && let Ok(number) = i64::from_str_radix(rest, radix)
        {
            return Some(number as f64);
        }
    }

    let number = digits.parse().ok()?;

    // Rust also parses `inf` and `nan`, which are text in YAML.
    if text.starts_with('_') || !digits.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    Some(number)
}

/// The year, the month and the day of `YYYY-MM-DD`, whether or not there is such a day.
fn date_parts(text: &str) -> Option<[i16; 3]> {
    if text.len() != 10 {
        return None;
    }

    let mut parts = text.split('-');
    let mut next_number = |digits: usize| {
        parts
            .next()
            .filter(|part| part.len() == digits)?
            .parse()
            .ok()
    };

    Some([next_number(4)?, next_number(2)?, next_number(2)?])
}

fn scalar(text: &str, plain: bool, tag: Option<&str>) -> Result<Loaded, String> {
    let lower = text.to_lowercase();
    let fits = match tag {
        Some("int") => number(text).is_some() && !text.contains('.'),
        Some("float") => number(text).is_some() || lower.ends_with(".inf") || lower == ".nan",
        Some("bool") => ["true", "false", "yes", "no", "on", "off", "y", "n"].contains(&&*lower),
        _ => true,
    };

    if !fits {
        return Err(format!("`{text}` does not fit its tag"));
    }
    if tag == Some("str") || (!plain && tag.is_none()) {
        return Ok(Loaded::Scalar(format!("s{text}")));
    }

    if let Some([year, month, day]) = date_parts(text) {
        if year <= 0 || jiff::civil::Date::new(year, month as i8, day as i8).is_err() {
            return Err(format!("`{text}` is no date"));
        }
        return Ok(Loaded::Scalar(format!("d{text}")));
    }

    Ok(match text {
        "<<" => Loaded::Special("<<"),
        "=" => Loaded::Special("="),
        "" | "~" | "null" | "Null" | "NULL" => Loaded::Scalar("-null".to_owned()),
        // In Python, True equals 1.
        "true" | "True" | "TRUE" => Loaded::Scalar("n1".to_owned()),
        "false" | "False" | "FALSE" => Loaded::Scalar("n0".to_owned()),
        _ => match number(text) {
            Some(number) => Loaded::Scalar(format!("n{number}")),
            None => Loaded::Scalar(format!("s{text}")),
        },
    })
}
