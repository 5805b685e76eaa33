//! Whether ruamel.yaml's safe loader would load a file.

use std::collections::{HashMap, HashSet};

use gates::host;
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

use super::text::Problem;

const SCALAR_TAGS: &[&str] = &["str", "int", "float", "bool", "null", "binary", "timestamp", "merge"];
const COLLECTION_TAGS: &[&str] = &["map", "seq", "set", "omap", "pairs"];

/// As much of a loaded value as decides whether loading fails.
#[derive(Clone)]
enum Loaded {
    /// Equal for two keys that Python takes for the same.
    Scalar(String),
    /// A plain `<<` or `=`, which mean something only as keys.
    Special(&'static str),
    /// With its items as one text, while they are all scalars.
    List {
        only_maps: bool,
        scalars: Option<String>,
    },
    Map,
}

struct OpenCollection {
    anchor: usize,
    loaded: Loaded,
    is_flow: bool,
    keys: HashSet<String>,
    key: Option<Loaded>,
}

pub fn check(bytes: &[u8], multiple_documents: bool, syntax_only: bool) -> Result<(), Problem> {
    // The original opens the file as UTF-8, so it refuses UTF-16.
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    if is_malformed {
        return Err(super::markup::malformed(&text, encoding_rs::UTF_8));
    }
    let text = &*text;
    let refuse = |line: usize, reason: &str| (Some(line), format!("not valid YAML: {reason}"));
    if let Some(at) =
        text.find(|c: char| (c.is_control() && !"\t\n\r\u{85}".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}'))
    {
        return Err(refuse(host::bytes::line_at(text.as_bytes(), at), "it holds a control character"));
    }
    let (mut open, mut anchors, mut documents) = (Vec::<OpenCollection>::new(), HashMap::new(), 0);
    let mut previous_end = 0;
    let chars: Vec<char> = if text.contains('\t') { text.chars().collect() } else { Vec::new() };
    let mut options = Options::default();
    // Only loading looks an alias up.
    options.emit_unresolved_aliases = syntax_only;
    for found in Parser::new_from_str_with_options(text, options) {
        let (event, span) = found.map_err(|error| refuse(error.marker().line(), &error.info()))?;
        let refuse = |reason: &str| refuse(span.start.line(), reason);
        // YAML 1.2 allows a tab between tokens, and the original does so only inside brackets.
        let between = chars.get(previous_end..span.start.index().max(previous_end)).unwrap_or_default();
        let in_brackets = open.iter().any(|open| open.is_flow);
        if !in_brackets
            && between.split(|&c| c == '\n').any(|line| line.iter().take_while(|&&c| c != '#').any(|&c| c == '\t'))
            && !matches!(event.scalar(), Some((_, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. })))
        {
            return Err(refuse("a tab stands where only spaces may"));
        }
        previous_end = previous_end.max(span.end.index());
        let tag = event
            .tag()
            .filter(|tag| tag.original() != "!")
            .map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").map_or_else(|| tag.original(), Into::into));
        let known = if event.scalar().is_some() { SCALAR_TAGS } else { COLLECTION_TAGS };
        if let Some(tag) = tag.as_ref().filter(|tag| !syntax_only && !known.contains(&tag.as_str())) {
            return Err(refuse(&format!("the tag `{tag}` is unknown (--unsafe allows it)")));
        }
        let mut anchor = event.anchor_id().unwrap_or(0);
        let loaded = match &event {
            Event::DocumentStart { .. } if documents > 0 && !multiple_documents => {
                return Err(refuse("a second document (--allow-multiple-documents allows it)"));
            }
            Event::DocumentStart { .. } => {
                documents += 1;
                continue;
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                let loaded = if matches!(event, Event::MappingStart { .. }) {
                    Loaded::Map
                } else {
                    Loaded::List { only_maps: true, scalars: Some("l".to_owned()) }
                };
                anchors.insert(anchor, loaded.clone());
                let is_flow = matches!(chars.get(span.start.index()), Some('[' | '{'));
                open.push(OpenCollection { anchor, loaded, is_flow, keys: HashSet::new(), key: None });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(closed) = open.pop() else { continue };
                anchor = closed.anchor;
                closed.loaded
            }
            _ if syntax_only => continue,
            Event::Alias { anchor_id, .. } => anchors.get(anchor_id).cloned().unwrap_or(Loaded::Map),
            _ => match event.scalar() {
                Some((value, style)) => scalar(value, matches!(style, ScalarStyle::Plain { .. }), tag.as_deref())
                    .map_err(|reason| refuse(&reason))?,
                None => continue,
            },
        };
        if anchor != 0 {
            anchors.insert(anchor, loaded.clone());
        }
        if !syntax_only {
            add_to_parent(open.last_mut(), loaded).map_err(|reason| refuse(&reason))?;
        }
    }
    Ok(())
}

fn add_to_parent(parent: Option<&mut OpenCollection>, value: Loaded) -> Result<(), String> {
    let is_key = parent.as_ref().is_some_and(|parent| matches!(parent.loaded, Loaded::Map) && parent.key.is_none());
    if let (Loaded::Special(text), false) = (&value, is_key) {
        return Err(format!("a plain `{text}` cannot be a value; put it in quotes"));
    }
    let Some(parent) = parent else { return Ok(()) };
    if let Loaded::List { only_maps, scalars } = &mut parent.loaded {
        *only_maps &= matches!(value, Loaded::Map);
        *scalars = scalars
            .take()
            .and_then(|items| if let Loaded::Scalar(item) = &value { Some(items + item + ",") } else { None });
        return Ok(());
    }
    match (parent.key.take(), &value) {
        (Some(Loaded::Special("<<")), Loaded::Map | Loaded::List { only_maps: true, .. }) => Ok(()),
        (Some(Loaded::Special("<<")), _) => Err("`<<` takes a mapping, or a list of them".to_owned()),
        (Some(_), _) => Ok(()),
        (None, Loaded::Map | Loaded::List { scalars: None, .. }) => {
            Err("a mapping cannot be a key (is this a template?)".to_owned())
        }
        (None, Loaded::Scalar(key) | Loaded::List { scalars: Some(key), .. }) if !parent.keys.insert(key.clone()) => {
            Err(format!("the key `{}` is there twice", &key[1..]))
        }
        (None, Loaded::Special(key)) if !parent.keys.insert(format!("m{key}")) => {
            Err(format!("the key `{key}` is there twice"))
        }
        (None, _) => {
            parent.key = Some(value);
            Ok(())
        }
    }
}

fn number(text: &str) -> Option<f64> {
    let digits = text.replace('_', "");
    let based = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok());
    based.map(|number| number as f64).or_else(|| {
        digits.parse().ok().filter(|_| digits.contains(|c: char| c.is_ascii_digit()) && !text.starts_with('_'))
    })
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
    let date: Vec<i16> = text
        .split('-')
        .zip([4, 2, 2])
        .filter_map(|(part, length)| part.parse().ok().filter(|_| part.len() == length && text.len() == 10))
        .collect();
    if let [year, month, day] = date[..] {
        return if year > 0 && jiff::civil::Date::new(year, month as i8, day as i8).is_ok() {
            Ok(Loaded::Scalar(format!("d{text}")))
        } else {
            Err(format!("`{text}` is no date"))
        };
    }
    Ok(match text {
        "<<" => Loaded::Special("<<"),
        "=" => Loaded::Special("="),
        "" | "~" | "null" | "Null" | "NULL" => Loaded::Scalar("-null".to_owned()),
        // In Python, True equals 1.
        "true" | "True" | "TRUE" => Loaded::Scalar("n1".to_owned()),
        "false" | "False" | "FALSE" => Loaded::Scalar("n0".to_owned()),
        _ => Loaded::Scalar(number(text).map_or_else(|| format!("s{text}"), |number| format!("n{number}"))),
    })
}
