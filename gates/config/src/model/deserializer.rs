//! A serde deserializer over a parsed TOML document. Unlike the `toml` crate's own, it gives spans that
//! name their file, and errors that keep their arguments.

use std::cell::Cell;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Expected, IntoDeserializer, SeqAccess,
    Unexpected, Visitor,
};

use super::document::{Item, Toml};
use super::{FileId, Problem, Span, Spanned};

/// Reads a whole document as a `T`.
pub(super) fn from_document<'de, T: Deserialize<'de>>(document: &'de Item) -> Result<T, Problem> {
    T::deserialize(Reader::of(document)).map_err(|error| error.into_problem(document.span))
}

/// Why a value does not fit its key.
#[derive(Debug, thiserror::Error)]
pub(super) enum Mismatch {
    #[error("unknown {noun} `{name}`")]
    Unknown {
        noun: &'static str,
        name: String,
        known: &'static [&'static str],
    },
    #[error("missing key `{0}`")]
    MissingKey(&'static str),
    #[error("found {found}, expected {expected}")]
    WrongType { found: String, expected: String },
    #[error("invalid value: {found}, expected {expected}")]
    WrongValue { found: String, expected: String },
    #[error("a float is not allowed here, because 3.10 would become 3.1")]
    Float,
    /// From one of our conversions, which knows the place itself.
    #[error("{}", .0.message)]
    Problem(Problem),
    #[error("{0}")]
    Other(String),
}

thread_local! {
    /// Holds a value only during a call of `Mismatch::raise`.
    static RAISED: Cell<Option<Mismatch>> = const { Cell::new(None) };
}

impl Mismatch {
    /// Fails a `Deserialize` impl. Such an impl is generic over the error, and serde lets it pass
    /// only text, so the value itself goes to `ReadError::custom` through `RAISED`.
    pub(super) fn raise<E: de::Error>(self) -> E {
        let message = self.to_string();

        RAISED.set(Some(self));
        let error = E::custom(message);
        RAISED.set(None);

        error
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{mismatch}")]
struct ReadError {
    mismatch: Box<Mismatch>,
    /// The innermost value that was being read. It is set as the error passes outwards.
    span: Option<Span>,
}

impl From<Mismatch> for ReadError {
    fn from(mismatch: Mismatch) -> ReadError {
        ReadError {
            mismatch: Box::new(mismatch),
            span: None,
        }
    }
}

impl ReadError {
    fn or_at(mut self, span: Span) -> ReadError {
        self.span.get_or_insert(span);
        self
    }

    /// Names what was expected in the manual's words, where serde would name a type of Rust's.
    fn expecting(mut self, words: &str) -> ReadError {
        if let Mismatch::WrongType { expected, .. } | Mismatch::WrongValue { expected, .. } =
            &mut *self.mismatch
        {
            words.clone_into(expected);
        }

        self
    }

    fn into_problem(self, whole_file: Span) -> Problem {
        let span = self.span.unwrap_or(whole_file);

        match *self.mismatch {
            Mismatch::Problem(problem) => problem,
            Mismatch::Unknown { noun, name, known } => {
                Problem::unknown(&span, noun, &name, known.iter().copied())
            }
            float @ Mismatch::Float => Problem::new(&span, float.to_string(), "put it in quotes"),
            other => Problem::new(&span, other.to_string(), ""),
        }
    }
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> ReadError {
        match RAISED.take() {
            Some(mismatch) => mismatch.into(),
            None => Mismatch::Other(message.to_string()).into(),
        }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> ReadError {
        ReadError::from(Mismatch::WrongType {
            found: in_toml_words(found),
            expected: expected.to_string(),
        })
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> ReadError {
        ReadError::from(Mismatch::WrongValue {
            found: in_toml_words(found),
            expected: expected.to_string(),
        })
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> ReadError {
        ReadError::from(Mismatch::Unknown {
            noun: "key",
            name: name.to_owned(),
            known,
        })
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> ReadError {
        ReadError::from(Mismatch::Unknown {
            noun: "value",
            name: name.to_owned(),
            known,
        })
    }

    fn missing_field(name: &'static str) -> ReadError {
        Mismatch::MissingKey(name).into()
    }
}

fn in_toml_words(found: Unexpected) -> String {
    match found {
        Unexpected::Seq => "list".to_owned(),
        Unexpected::Map => "table".to_owned(),
        other => other.to_string(),
    }
}

fn refuse<T>(message: &str) -> Result<T, ReadError> {
    Err(Mismatch::Other(message.to_owned()).into())
}

/// The deserializer of one value, or of one key.
struct Reader<'de> {
    span: Span,
    value: &'de Toml,
}

impl<'de> Reader<'de> {
    fn of(item: &'de Item) -> Reader<'de> {
        Reader {
            span: item.span,
            value: &item.value,
        }
    }

    fn visit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.value {
            Toml::Text(text) => visitor.visit_str(text),
            Toml::Bool(value) => visitor.visit_bool(*value),
            Toml::Integer(Some(number)) => visit_integer(*number, visitor),
            Toml::Integer(None) => refuse("integer number overflowed"),
            Toml::Float(Some(number)) => visitor.visit_f64(*number),
            Toml::Float(None) => refuse("floating-point number overflowed"),
            Toml::Date => refuse("a date is not allowed here"),
            Toml::List(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(Reader::of)))
            }
            Toml::Table(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, value)| (Reader::of(key), Reader::of(value)));
                visitor.visit_map(MapDeserializer::new(entries))
            }
        }
    }

    /// Reads a variant without data: its name, or a table that has just the name, as in
    /// `{ int = {} }`.
    fn visit_variant<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let entries = match self.value {
            Toml::Text(name) => return visitor.visit_enum(name.as_str().into_deserializer()),
            Toml::Table(entries) => entries,
            _ => return refuse("wanted string or table"),
        };
        let (name, data) = match &entries[..] {
            [only] => only,
            [] => return refuse("wanted exactly 1 element, found 0 elements"),
            _ => return refuse("wanted exactly 1 element, more than 1 element"),
        };

        let variant = Reader::of(name).deserialize_enum("", &[], visitor)?;
        match &data.value {
            Toml::Table(entries) if entries.is_empty() => Ok(variant),
            Toml::List(items) if items.is_empty() => Ok(variant),
            _ => refuse("expected empty table").map_err(|error| error.or_at(data.span)),
        }
    }
}

fn visit_integer<'de, V: Visitor<'de>>(number: i128, visitor: V) -> Result<V::Value, ReadError> {
    if let Ok(number) = i64::try_from(number) {
        visitor.visit_i64(number)
    } else if let Ok(number) = u64::try_from(number) {
        visitor.visit_u64(number)
    } else {
        visitor.visit_i128(number)
    }
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let span = self.span;
        self.visit(visitor).map_err(|error| error.or_at(span))
    }

    /// TOML has no null, so a value that is there is `Some`.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_some(self)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        // Only a `NonZeroU32` refuses 0.
        let expected = match self.value {
            Toml::Integer(Some(0)) => "a whole number above 0",
            _ => "a whole number",
        };

        self.deserialize_any(visitor)
            .map_err(|error| error.expecting(expected))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if let Toml::List(_) = self.value {
            return self.deserialize_any(visitor);
        }

        self.deserialize_any(visitor)
            .map_err(|error| error.expecting("a list"))
    }

    /// The config has no tuples, so this is how a [`Spanned`] asks for a value and its place.
    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _length: usize,
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        let Span { file, start, end } = self.span;

        visitor.visit_seq(PlaceThenValue {
            place: [file.0, start, end].into_iter(),
            value: Some(self),
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        let span = self.span;
        self.visit_variant(visitor)
            .map_err(|error| error.or_at(span))
    }

    serde::forward_to_deserialize_any! {
        bool u8 u16 u64 i8 i16 i32 i64 f32 f64 char str string bytes byte_buf map struct
        unit unit_struct newtype_struct tuple_struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, ReadError> for Reader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The tuple that a [`Spanned`] is read from.
struct PlaceThenValue<'de> {
    place: std::array::IntoIter<usize, 3>,
    value: Option<Reader<'de>>,
}

impl<'de> SeqAccess<'de> for PlaceThenValue<'de> {
    type Error = ReadError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, ReadError> {
        if let Some(number) = self.place.next() {
            return seed.deserialize(number.into_deserializer()).map(Some);
        }

        match self.value.take() {
            Some(value) => seed.deserialize(value).map(Some),
            None => Ok(None),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Spanned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (file, start, end, value) = Deserialize::deserialize(deserializer)?;
        Ok(Spanned::new(Span::new(FileId(file), start..end), value))
    }
}
