//! As much of a loaded value as decides whether loading fails.

use std::fmt;
use std::rc::Rc;

#[derive(Clone)]
pub(super) enum Value {
    Scalar(Scalar),
    Special(Special),
    List {
        has_only_mappings: bool,
        /// The items, if they are all scalars. Only such a list can be a key.
        scalars: Option<Rc<Vec<Scalar>>>,
    },
    Mapping,
}

impl Value {
    /// Whether the value may follow `<<`.
    pub(super) fn can_be_merged(&self) -> bool {
        match self {
            Value::Mapping => true,
            Value::List {
                has_only_mappings, ..
            } => *has_only_mappings,
            Value::Scalar(_) | Value::Special(_) => false,
        }
    }

    /// `None` for a value that Python cannot hash.
    pub(super) fn into_key(self) -> Option<Key> {
        match self {
            Value::Scalar(scalar) => Some(Key::Scalar(scalar)),
            Value::Special(special) => Some(Key::Special(special)),
            Value::List { scalars, .. } => scalars.map(Key::List),
            Value::Mapping => None,
        }
    }
}

/// Two scalars are equal if Python takes them for the same key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scalar {
    Null,
    /// Also a boolean and a whole float, since in Python `True` and `1.0` equal 1.
    Integer(i128),
    /// The bits of any other `f64`.
    Float(u64),
    Date(String),
    Text(String),
}

impl Scalar {
    pub(super) fn of_float(number: f64) -> Scalar {
        if number.fract() == 0.0 && number.abs() < i128::MAX as f64 {
            return Scalar::Integer(number as i128);
        }
        Scalar::Float(number.to_bits())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scalar::Null => f.write_str("null"),
            Scalar::Integer(number) => number.fmt(f),
            Scalar::Float(bits) => write!(f, "{}", f64::from_bits(*bits)),
            Scalar::Date(text) | Scalar::Text(text) => f.write_str(text),
        }
    }
}

/// A plain scalar that means something only as a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Special {
    /// `<<`
    Merge,
    /// `=`
    DefaultValue,
}

/// A key of a mapping.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Scalar(Scalar),
    Special(Special),
    List(Rc<Vec<Scalar>>),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Key::Scalar(scalar) => scalar.fmt(f),
            Key::Special(Special::Merge) => f.write_str("<<"),
            Key::Special(Special::DefaultValue) => f.write_str("="),
            Key::List(scalars) => {
                let items: Vec<String> = scalars.iter().map(Scalar::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
        }
    }
}
