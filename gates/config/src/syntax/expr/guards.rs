//! Filters that keep an evaluation within bounded memory, and that notice empty parts of a joined
//! text.
//!
//! `rewrite` puts the filters whose names start with `_` into every expression. The others replace
//! minijinja's filters of the same name, which can make a huge result from small arguments.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use minijinja::value::{Object, Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, context, filters};

/// The most text that one value may hold.
pub const VALUE_BYTES: usize = 1 << 20;
/// The most items that one value may hold, those of nested lists and tables included.
pub const LIST_ITEMS: usize = 10_000;
/// The most that one evaluation may build in all. `map` calls a filter many times, each time within
/// the limits above.
const EVALUATION_BYTES: usize = 64 << 20;

/// What the guards have seen in one evaluation.
#[derive(Debug, Default)]
pub(super) struct Tally {
    bytes: AtomicUsize,
    empty_part: AtomicBool,
}

impl Object for Tally {}

impl Tally {
    /// The name under which the guards look the tally up.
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

/// The items of a list or the keys of a table. A value that cannot be iterated has none.
fn items_of(value: &Value) -> impl Iterator<Item = Value> + use<> {
    value.try_iter().into_iter().flatten()
}

fn text_bytes(value: &Value) -> usize {
    value.as_str().map_or(0, str::len)
}

/// Refuses a value that is above the limits, and returns its size. Counting stops at the limit,
/// since minijinja's lists may be computed on demand.
pub fn check_size(value: &Value) -> Result<usize, Error> {
    let mut bytes = 0;
    let mut items = 0;
    let mut unvisited = vec![value.clone()];

    while let Some(next) = unvisited.pop() {
        match next.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                for item in items_of(&next).take(LIST_ITEMS + 1) {
                    items += 1;
                    unvisited.push(item);
                }
            }
            ValueKind::Map => {
                for key in items_of(&next).take(LIST_ITEMS + 1) {
                    items += 1;
                    bytes += text_bytes(&key);
                    unvisited.push(next.get_item(&key)?);
                }
            }
            _ => bytes += text_bytes(&next),
        }

        if bytes > VALUE_BYTES || items > LIST_ITEMS {
            return Err(too_large());
        }
    }
    Ok(bytes + items)
}

/// The evaluation's tally. There is none while `calls` asks whether a filter exists.
fn tally_of(state: &State) -> Option<Arc<Tally>> {
    state.lookup(Tally::NAME)?.downcast_object()
}

/// Counts bytes that are about to be allocated, and refuses them above the evaluation's limit.
fn charge(state: &State, bytes: usize) -> Result<(), Error> {
    let Some(tally) = tally_of(state) else {
        return Ok(());
    };

    // Checked alone first, so that the sum cannot overflow.
    if bytes > EVALUATION_BYTES {
        return Err(too_large());
    }

    let charged_before = tally.bytes.fetch_add(bytes, Ordering::Relaxed);
    if charged_before + bytes > EVALUATION_BYTES {
        return Err(too_large());
    }
    Ok(())
}

fn note_if_empty(state: &State, part: &Value) {
    if part.as_str().is_some_and(|text| text.trim().is_empty())
        && let Some(tally) = tally_of(state)
    {
        tally.empty_part.store(true, Ordering::Relaxed);
    }
}

/// Guards an operand whose size must be known to be small before it is used.
fn bounded(value: Value) -> Result<Value, Error> {
    check_size(&value)?;
    Ok(value)
}

/// Guards a computed value that is about to be joined to others.
fn part(state: &State, value: Value) -> Result<Value, Error> {
    charge(state, check_size(&value)?)?;
    note_if_empty(state, &value);
    Ok(value)
}

/// As `part`, for an argument of `format` and the like, which may put in its items or fields.
fn inserted(state: &State, value: Value) -> Result<Value, Error> {
    let value = part(state, value)?;

    if value.kind() == ValueKind::Map {
        for key in items_of(&value) {
            inserted(state, value.get_item(&key)?)?;
        }
    } else if value.as_str().is_none() {
        for item in items_of(&value) {
            inserted(state, item)?;
        }
    }
    Ok(value)
}

/// Applies one of minijinja's operators, which can be reached only through an expression.
fn operator(expression: &'static str, operands: Value) -> Result<Value, Error> {
    static PLAIN: LazyLock<Environment> = LazyLock::new(Environment::empty);
    PLAIN.compile_expression(expression)?.eval(operands)
}

/// `*`, which also repeats a text or a list.
fn times(state: &State, left: Value, right: Value) -> Result<Value, Error> {
    charge_repetition(state, &left, &right)?;
    charge_repetition(state, &right, &left)?;

    bounded(operator("left * right", context! { left, right })?)
}

fn charge_repetition(state: &State, repeated: &Value, count: &Value) -> Result<(), Error> {
    let Some(count) = count.as_usize() else {
        return Ok(());
    };
    if matches!(repeated.kind(), ValueKind::Number | ValueKind::Bool) {
        return Ok(());
    }

    // Repeating an empty list takes time too.
    let size = check_size(repeated)?.max(1);
    charge(state, size.saturating_mul(count))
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
    let mut values = arguments.to_vec();
    for named in arguments.iter().filter(|argument| argument.is_kwargs()) {
        values.extend(items_of(named).filter_map(|name| named.get_item(&name).ok()));
    }

    values.iter().filter_map(Value::as_usize).max().unwrap_or(0)
}

/// The length of a value once it is written as text.
fn written_length(value: &Value) -> usize {
    value.to_string().len()
}

/// An upper bound on the bytes that a filter adds to its input.
type Growth = fn(input: &Value, arguments: &[Value]) -> usize;

fn growth_of_grouping(_: &Value, arguments: &[Value]) -> usize {
    largest_number(arguments).saturating_mul(8 * size_of::<Value>())
}

fn growth_of_indent(input: &Value, arguments: &[Value]) -> usize {
    let lines = input.to_string().split('\n').count();
    largest_number(arguments).saturating_mul(lines)
}

fn growth_of_replace(input: &Value, arguments: &[Value]) -> usize {
    let [old, new, ..] = arguments else {
        return 0;
    };

    let matches = input.to_string().matches(&old.to_string()).count();
    matches.saturating_mul(written_length(new))
}

fn growth_of_join(input: &Value, arguments: &[Value]) -> usize {
    let separator = arguments.first().map_or(0, written_length);
    items_of(input).count().saturating_mul(separator)
}

/// Any number in the format may be a width, and any `%` may put in all the arguments.
fn growth_of_format(input: &Value, arguments: &[Value]) -> usize {
    let format = input.to_string();
    let all_arguments: usize = arguments.iter().map(written_length).sum();
    let mut bytes = format.matches('%').count().saturating_mul(all_arguments);

    // A width or a precision follows the `%`, or the `)` of a key, and ends at a letter.
    for directive in format.split(['%', ')']).skip(1) {
        let end = directive
            .find(char::is_alphabetic)
            .unwrap_or(directive.len());
        for digits in directive[..end].split(|c: char| !c.is_ascii_digit()) {
            if !digits.is_empty() {
                bytes = bytes.saturating_add(digits.parse().unwrap_or(usize::MAX));
            }
        }
    }
    bytes
}

/// For a filter that hands its arguments to each item of its input.
fn growth_for_each_item(input: &Value, arguments: &[Value]) -> usize {
    let for_one_item: usize = arguments
        .iter()
        .map(|argument| size_of::<Value>() + written_length(argument))
        .sum();
    items_of(input).count().saturating_mul(for_one_item)
}

/// Adds the guards, and replaces the filters that can grow their input.
pub(super) fn install(environment: &mut Environment) {
    environment.add_filter("_bounded", bounded);
    environment.add_filter("_part", part);
    environment.add_filter("_inserted", inserted);
    environment.add_filter("_times", times);
    environment.add_filter("_stepped", stepped);

    let map = Value::from_function(filters::map);
    let groupby = Value::from_function(filters::groupby);
    let batch = Value::from_function(filters::batch);
    let slice = Value::from_function(filters::slice);
    let indent = Value::from_function(filters::indent);
    let replace = Value::from_function(filters::replace);
    let join = Value::from_function(filters::join);
    let format = Value::from_function(filters::format);

    add_charged(environment, "map", map, growth_for_each_item);
    add_charged(environment, "groupby", groupby, growth_for_each_item);
    add_charged(environment, "batch", batch, growth_of_grouping);
    add_charged(environment, "slice", slice, growth_of_grouping);
    add_charged(environment, "indent", indent, growth_of_indent);
    add_charged(environment, "replace", replace, growth_of_replace);
    add_charged(environment, "join", join, growth_of_join);
    add_charged(environment, "format", format, growth_of_format);
}

/// Adds a filter that is charged for its growth before it runs.
fn add_charged(environment: &mut Environment, name: &'static str, filter: Value, growth: Growth) {
    environment.add_filter(name, move |state: &State, values: Rest<Value>| {
        if let Some((input, arguments)) = values.split_first() {
            charge(state, growth(input, arguments))?;

            // The items that `join` is given are the parts of its result.
            if name == "join" && input.as_str().is_none() {
                for item in items_of(input) {
                    note_if_empty(state, &item);
                }
            }
        }

        filter.call(state, &values)
    });
}
