//! Filters that keep an evaluation within bounded memory, and that notice empty parts of a joined text.
//!
//! `rewrite` puts those whose names start with `_` into every expression. The others replace minijinja's
//! filters of the same name, which can make a huge result from small arguments.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use minijinja::value::{Object, Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, context, filters};

pub const VALUE_BYTES: usize = 1 << 20;
pub const LIST_ITEMS: usize = 10_000;
/// For all that one evaluation builds. `map` calls a filter many times, each time within the limits above.
const EVALUATION_BYTES: usize = 64 << 20;

/// What the guards have seen in one evaluation.
#[derive(Debug, Default)]
pub(super) struct Tally {
    bytes: AtomicUsize,
    empty_part: AtomicBool,
}

impl Object for Tally {}

impl Tally {
    /// The name under which the guards look it up.
    pub const NAME: &str = "_tally";

    pub fn saw_empty_part(&self) -> bool {
        self.empty_part.load(Ordering::Relaxed)
    }
}

fn too_large() -> Error {
    let message =
        format!("a value is above the limit of {VALUE_BYTES} bytes or {LIST_ITEMS} items");
    Error::new(ErrorKind::InvalidOperation, message)
}

/// Refuses a value that is above the limits, and returns its bytes. It stops counting at the limit, since
/// minijinja's lists may be computed on demand.
pub fn check_size(value: &Value) -> Result<usize, Error> {
    let mut bytes = 0;
    let mut items = 0;
    let mut unvisited = vec![value.clone()];
    while let Some(next) = unvisited.pop() {
        bytes += next.as_str().map_or(0, str::len);
        if matches!(
            next.kind(),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map
        ) {
            for child in next.try_iter().into_iter().flatten().take(LIST_ITEMS + 1) {
                items += 1;
                if next.kind() == ValueKind::Map {
                    bytes += child.as_str().map_or(0, str::len);
                    unvisited.push(next.get_item(&child).unwrap_or_default());
                } else {
                    unvisited.push(child);
                }
            }
        }

        if bytes > VALUE_BYTES || items > LIST_ITEMS {
            return Err(too_large());
        }
    }
    Ok(bytes + items)
}

/// Counts bytes that are about to be allocated.
fn charge(state: &State, bytes: usize) -> Result<(), Error> {
    let tally = state.lookup(Tally::NAME).unwrap_or_default();
    let Some(tally) = tally.downcast_object_ref::<Tally>() else {
        return Ok(());
    };

    if bytes > EVALUATION_BYTES
        || tally.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > EVALUATION_BYTES
    {
        return Err(too_large());
    }
    Ok(())
}

fn note_if_empty(state: &State, part: &Value) {
    if part.as_str().is_some_and(|text| text.trim().is_empty())
        && let Some(tally) = state
            .lookup(Tally::NAME)
            .unwrap_or_default()
            .downcast_object_ref::<Tally>()
    {
        tally.empty_part.store(true, Ordering::Relaxed);
    }
}

fn bounded(value: Value) -> Result<Value, Error> {
    check_size(&value)?;
    Ok(value)
}

/// A computed value that is about to be joined to others.
fn part(state: &State, value: Value) -> Result<Value, Error> {
    charge(state, check_size(&value)?)?;
    note_if_empty(state, &value);
    Ok(value)
}

/// minijinja's operators can be reached only through an expression.
fn operator(expression: &'static str, operands: Value) -> Result<Value, Error> {
    static PLAIN: LazyLock<Environment> = LazyLock::new(Environment::empty);
    PLAIN.compile_expression(expression)?.eval(operands)
}

/// The same for an argument of `format` and the like, whose items or fields may be what is put in.
fn inserted(state: &State, value: Value) -> Result<Value, Error> {
    let value = part(state, value)?;
    if value.as_str().is_none() {
        for item in value.try_iter().into_iter().flatten() {
            let is_field = value.kind() == ValueKind::Map;
            inserted(
                state,
                if is_field {
                    value.get_item(&item)?
                } else {
                    item
                },
            )?;
        }
    }
    Ok(value)
}

/// `*`, which also repeats a text or a list.
fn times(state: &State, left: Value, right: Value) -> Result<Value, Error> {
    for (repeated, count) in [(&left, &right), (&right, &left)] {
        if let Some(count) = count.as_usize()
            && !matches!(repeated.kind(), ValueKind::Number | ValueKind::Bool)
        {
            charge(state, check_size(repeated)?.max(1).saturating_mul(count))?;
        }
    }
    bounded(operator("left * right", context! { left, right })?)
}

/// A slice with a step. minijinja cannot step backwards through an empty value.
fn stepped(value: Value, start: Value, stop: Value, step: Value) -> Result<Value, Error> {
    if value.len() == Some(0) {
        return Ok(value);
    }
    operator(
        "value[start:stop:step]",
        context! { value, start, stop, step },
    )
}

/// The largest whole number among a filter's arguments, named ones included.
fn largest_number(arguments: &[Value]) -> usize {
    let mut largest = 0;
    for argument in arguments {
        largest = largest.max(argument.as_usize().unwrap_or(0));
        if argument.is_kwargs() {
            for name in argument.try_iter().into_iter().flatten() {
                largest = largest.max(
                    argument
                        .get_item(&name)
                        .unwrap_or_default()
                        .as_usize()
                        .unwrap_or(0),
                );
            }
        }
    }
    largest
}

/// The length of an argument as text.
fn length(arguments: &[Value], index: usize) -> usize {
    arguments
        .get(index)
        .map_or(0, |argument| argument.to_string().len())
}

/// At least the bytes that a filter adds to its input.
type Growth = fn(input: &Value, arguments: &[Value]) -> usize;

fn growth_of_grouping(_: &Value, arguments: &[Value]) -> usize {
    largest_number(arguments).saturating_mul(8 * size_of::<Value>())
}

fn growth_of_indent(input: &Value, arguments: &[Value]) -> usize {
    largest_number(arguments).saturating_mul(input.to_string().split('\n').count())
}

fn growth_of_replace(input: &Value, arguments: &[Value]) -> usize {
    let old = arguments.first().map(Value::to_string).unwrap_or_default();
    input
        .to_string()
        .matches(&old)
        .count()
        .saturating_mul(length(arguments, 1))
}

fn growth_of_join(input: &Value, arguments: &[Value]) -> usize {
    input
        .try_iter()
        .map_or(0, Iterator::count)
        .saturating_mul(length(arguments, 0))
}

/// Any number in the format may be a width, and any `%` may put in all the arguments.
fn growth_of_format(input: &Value, arguments: &[Value]) -> usize {
    let format = input.to_string();
    let all_arguments: usize = (0..arguments.len())
        .map(|index| length(arguments, index))
        .sum();
    let mut bytes = format.matches('%').count().saturating_mul(all_arguments);

    // A width or a precision follows the `%`, or the `)` of a key.
    for directive in format.split(['%', ')']).skip(1) {
        let flags = directive
            .split(char::is_alphabetic)
            .next()
            .unwrap_or_default();
        for number in flags
            .split(|c: char| !c.is_ascii_digit())
            .filter(|digits| !digits.is_empty())
        {
            bytes = bytes.saturating_add(number.parse().unwrap_or(usize::MAX));
        }
    }
    bytes
}

/// For a filter that hands its arguments to each item of its input.
fn growth_for_each_item(input: &Value, arguments: &[Value]) -> usize {
    let for_one: usize = (0..arguments.len())
        .map(|index| size_of::<Value>() + length(arguments, index))
        .sum();
    input
        .try_iter()
        .map_or(0, Iterator::count)
        .saturating_mul(for_one)
}

pub(super) fn install(environment: &mut Environment) {
    environment.add_filter("_bounded", bounded);
    environment.add_filter("_part", part);
    environment.add_filter("_inserted", inserted);
    environment.add_filter("_times", times);
    environment.add_filter("_stepped", stepped);
    let growing: [(&str, Value, Growth); 8] = [
        (
            "map",
            Value::from_function(filters::map),
            growth_for_each_item,
        ),
        (
            "groupby",
            Value::from_function(filters::groupby),
            growth_for_each_item,
        ),
        (
            "batch",
            Value::from_function(filters::batch),
            growth_of_grouping,
        ),
        (
            "slice",
            Value::from_function(filters::slice),
            growth_of_grouping,
        ),
        (
            "indent",
            Value::from_function(filters::indent),
            growth_of_indent,
        ),
        (
            "replace",
            Value::from_function(filters::replace),
            growth_of_replace,
        ),
        ("join", Value::from_function(filters::join), growth_of_join),
        (
            "format",
            Value::from_function(filters::format),
            growth_of_format,
        ),
    ];
    for (name, filter, growth) in growing {
        environment.add_filter(name, move |state: &State, all: Rest<Value>| {
            if let Some((input, arguments)) = all.split_first() {
                charge(state, growth(input, arguments))?;
                if name == "join" && input.as_str().is_none() {
                    for item in input.try_iter().into_iter().flatten() {
                        note_if_empty(state, &item);
                    }
                }
            }
            filter.call(state, &all)
        });
    }
}
