//! The type and the value that ruamel.yaml gives a scalar.

use serde_saphyr::granit_parser::ScalarStyle;

use super::error::YamlError;
use super::value::{Scalar, Special, Value};

/// What the tag `!!bool` takes, in any case.
const BOOLEAN_WORDS: [&str; 8] = ["true", "false", "yes", "no", "on", "off", "y", "n"];

/// Loads a scalar. `tag` is without the standard prefix, as in `int`.
pub(super) fn load(text: &str, style: ScalarStyle, tag: Option<&str>) -> Result<Value, YamlError> {
    if let Some(tag) = tag
        && !fits_tag(text, tag)
    {
        return Err(YamlError::WrongTag(text.to_owned()));
    }

    let is_text = match tag {
        Some(tag) => tag == "str",
        None => !matches!(style, ScalarStyle::Plain { .. }),
    };
    if is_text {
        return Ok(Value::Scalar(Scalar::Text(text.to_owned())));
    }

    if let Some(date) = WrittenDate::parse(text) {
        if !date.exists() {
            return Err(YamlError::NoSuchDate(text.to_owned()));
        }
        return Ok(Value::Scalar(Scalar::Date(text.to_owned())));
    }

    let scalar = match text {
        "<<" => return Ok(Value::Special(Special::Merge)),
        "=" => return Ok(Value::Special(Special::DefaultValue)),
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "true" | "True" | "TRUE" => Scalar::Integer(1),
        "false" | "False" | "FALSE" => Scalar::Integer(0),
        _ => parse_number(text).unwrap_or_else(|| Scalar::Text(text.to_owned())),
    };
    Ok(Value::Scalar(scalar))
}

fn fits_tag(text: &str, tag: &str) -> bool {
    match tag {
        "int" => parse_number(text).is_some() && !text.contains('.'),
        "float" => {
            let lower_case = text.to_lowercase();
            parse_number(text).is_some() || lower_case.ends_with(".inf") || lower_case == ".nan"
        }
        "bool" => BOOLEAN_WORDS.contains(&text.to_lowercase().as_str()),
        _ => true,
    }
}

fn parse_number(text: &str) -> Option<Scalar> {
    let digits = text.replace('_', "");

    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(rest) = digits.strip_prefix(prefix)
            && let Ok(number) = i128::from_str_radix(rest, radix)
        {
            return Some(Scalar::Integer(number));
        }
    }

    // Rust also parses `inf` and `nan`, which are text in YAML.
    if text.starts_with('_') || !digits.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    match digits.parse() {
        Ok(integer) => Some(Scalar::Integer(integer)),
        Err(_) => digits.parse().ok().map(Scalar::of_float),
    }
}

/// The parts of `YYYY-MM-DD`, whether or not there is such a day.
struct WrittenDate {
    year: i16,
    month: i8,
    day: i8,
}

impl WrittenDate {
    fn parse(text: &str) -> Option<WrittenDate> {
        if text.len() != "YYYY-MM-DD".len() {
            return None;
        }

        let (year, rest) = text.split_once('-')?;
        let (month, day) = rest.split_once('-')?;
        if year.len() != 4 || month.len() != 2 || day.contains('-') {
            return None;
        }

        Some(WrittenDate {
            year: year.parse().ok()?,
            month: month.parse().ok()?,
            day: day.parse().ok()?,
        })
    }

    /// Python's calendar starts with the year 1.
    fn exists(&self) -> bool {
        self.year > 0 && jiff::civil::Date::new(self.year, self.month, self.day).is_ok()
    }
}
