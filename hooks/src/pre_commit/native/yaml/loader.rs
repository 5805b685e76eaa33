//! Following the parser's events as far as is needed to tell whether loading would fail.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, ScalarStyle, Span};

use super::error::YamlError;
use super::value::{Key, Scalar, Special, Value};
use super::{Options, scalar};

const STANDARD_TAG_PREFIX: &str = "tag:yaml.org,2002:";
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

/// Takes the events of one file in order, and fails where ruamel.yaml's safe loader would.
pub(super) struct Loader {
    options: Options,
    /// The whole text, if it has a tab. It is split up because spans count characters, not bytes.
    chars_if_tabbed: Option<Vec<char>>,
    /// Where the events so far end, in characters.
    previous_end: usize,
    has_document: bool,
    /// The lists and mappings whose end has not been read yet, outermost first.
    open: Vec<OpenCollection>,
    /// The value of each anchor, by the parser's id for it.
    anchors: HashMap<usize, Value>,
}

struct OpenCollection {
    anchor: Option<usize>,
    /// Whether it is written in brackets. This is known only for a text that has a tab.
    is_in_brackets: bool,
    items: Items,
}

impl Loader {
    pub(super) fn new(text: &str, options: Options) -> Loader {
        let chars_if_tabbed = if text.contains('\t') {
            Some(text.chars().collect())
        } else {
            None
        };

        Loader {
            options,
            chars_if_tabbed,
            previous_end: 0,
            has_document: false,
            open: Vec::new(),
            anchors: HashMap::new(),
        }
    }

    pub(super) fn accept(&mut self, event: &Event, span: &Span) -> Result<(), YamlError> {
        if self.has_forbidden_tab_before(event, span) {
            return Err(YamlError::Tab);
        }
        self.previous_end = self.previous_end.max(span.end.index());

        let tag = self.checked_tag(event)?;
        let anchor = event.anchor_id().filter(|&id| id != 0);

        match event {
            Event::DocumentStart { .. } => self.start_document()?,
            Event::MappingStart { .. } => self.start_collection(anchor, Items::mapping(), span),
            Event::SequenceStart { .. } => self.start_collection(anchor, Items::list(), span),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                if let Some(closed) = self.open.pop() {
                    self.finish_value(closed.anchor, closed.items.into_value())?;
                }
            }
            _ if self.options.syntax_only => {}
            Event::Alias { anchor_id, .. } => {
                let value = self
                    .anchors
                    .get(anchor_id)
                    .cloned()
                    .unwrap_or(Value::Mapping);
                self.finish_value(anchor, value)?;
            }
            _ => {
                if let Some((text, style)) = event.scalar() {
                    let value = scalar::load(text, style, tag.as_deref())?;
                    self.finish_value(anchor, value)?;
                }
            }
        }
        Ok(())
    }

    /// YAML 1.2 allows a tab between tokens, but ruamel.yaml does so only inside brackets.
    fn has_forbidden_tab_before(&self, event: &Event, span: &Span) -> bool {
        let Some(chars) = &self.chars_if_tabbed else {
            return false;
        };

        let is_in_brackets = self.open.iter().any(|open| open.is_in_brackets);
        let is_block_scalar = matches!(
            event.scalar(),
            Some((_, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }))
        );
        if is_in_brackets || is_block_scalar {
            return false;
        }

        // There is no gap before an event that starts inside the one before it.
        let Some(gap) = chars.get(self.previous_end..span.start.index()) else {
            return false;
        };
        gap.split(|&c| c == '\n').any(has_tab_before_comment)
    }

    /// The event's tag, without the standard prefix. The safe loader refuses a tag that it does not
    /// know.
    fn checked_tag(&self, event: &Event) -> Result<Option<String>, YamlError> {
        let Some(tag) = event.tag().filter(|tag| tag.original() != "!") else {
            return Ok(None);
        };

        let name: String = match tag.suffix_in_namespace(STANDARD_TAG_PREFIX) {
            Some(suffix) => suffix.into(),
            None => tag.original(),
        };
        let known = match event.scalar() {
            Some(_) => SCALAR_TAGS,
            None => COLLECTION_TAGS,
        };

        if !self.options.syntax_only && !known.contains(&name.as_str()) {
            return Err(YamlError::UnknownTag(name));
        }
        Ok(Some(name))
    }

    fn start_document(&mut self) -> Result<(), YamlError> {
        if self.has_document && !self.options.multiple_documents {
            return Err(YamlError::SecondDocument);
        }

        self.has_document = true;
        Ok(())
    }

    fn start_collection(&mut self, anchor: Option<usize>, items: Items, span: &Span) {
        // An alias inside the collection may refer to the collection itself.
        if let Some(anchor) = anchor {
            let empty = match items {
                Items::List { .. } => Items::list(),
                Items::Mapping { .. } => Items::mapping(),
            };
            self.anchors.insert(anchor, empty.into_value());
        }

        let is_in_brackets = match &self.chars_if_tabbed {
            Some(chars) => matches!(chars.get(span.start.index()), Some('[' | '{')),
            None => false,
        };
        self.open.push(OpenCollection {
            anchor,
            is_in_brackets,
            items,
        });
    }

    /// Hands a complete value to the collection that holds it.
    fn finish_value(&mut self, anchor: Option<usize>, value: Value) -> Result<(), YamlError> {
        if self.options.syntax_only {
            return Ok(());
        }

        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, value.clone());
        }

        match self.open.last_mut() {
            Some(parent) => parent.items.add(value),
            None => refuse_special(&value),
        }
    }
}

fn has_tab_before_comment(line: &[char]) -> bool {
    line.iter().take_while(|&&c| c != '#').any(|&c| c == '\t')
}

/// Fails for a `<<` or a `=`. Call it for a value that is not a key.
fn refuse_special(value: &Value) -> Result<(), YamlError> {
    match value {
        Value::Special(special) => Err(YamlError::OnlyAKey(Key::Special(*special))),
        _ => Ok(()),
    }
}

/// What is kept of an open collection's items.
enum Items {
    List {
        has_only_mappings: bool,
        /// `None` once there is an item that is not a scalar.
        scalars: Option<Vec<Scalar>>,
    },
    Mapping {
        keys: HashSet<Key>,
        next: Expected,
    },
}

/// What comes next in a mapping.
#[derive(PartialEq)]
enum Expected {
    Key,
    Value,
    /// The value of `<<`.
    ValueToMerge,
}

impl Items {
    fn list() -> Items {
        Items::List {
            has_only_mappings: true,
            scalars: Some(Vec::new()),
        }
    }

    fn mapping() -> Items {
        Items::Mapping {
            keys: HashSet::new(),
            next: Expected::Key,
        }
    }

    fn add(&mut self, value: Value) -> Result<(), YamlError> {
        match self {
            Items::List {
                has_only_mappings,
                scalars,
            } => {
                refuse_special(&value)?;
                *has_only_mappings &= matches!(value, Value::Mapping);

                if let Value::Scalar(scalar) = value
                    && let Some(scalars) = scalars
                {
                    scalars.push(scalar);
                } else {
                    *scalars = None;
                }
            }
            Items::Mapping { keys, next } if *next == Expected::Key => {
                let key = value.into_key().ok_or(YamlError::UnhashableKey)?;
                *next = match key {
                    Key::Special(Special::Merge) => Expected::ValueToMerge,
                    _ => Expected::Value,
                };

                if let Some(duplicate) = keys.replace(key) {
                    return Err(YamlError::DuplicateKey(duplicate));
                }
            }
            Items::Mapping { next, .. } => {
                refuse_special(&value)?;

                let expected = mem::replace(next, Expected::Key);
                if expected == Expected::ValueToMerge && !value.can_be_merged() {
                    return Err(YamlError::CannotMerge);
                }
            }
        }
        Ok(())
    }

    fn into_value(self) -> Value {
        match self {
            Items::List {
                has_only_mappings,
                scalars,
            } => Value::List {
                has_only_mappings,
                scalars: scalars.map(Rc::new),
            },
            Items::Mapping { .. } => Value::Mapping,
        }
    }
}
