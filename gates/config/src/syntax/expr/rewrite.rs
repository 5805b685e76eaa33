//! Writes an expression out again with the filters of `guards` in it, and lists what it uses.

use std::collections::BTreeSet;

use minijinja::machinery::ast::{
    BinOp, BinOpKind, Call, CallArg, Compare, CompareOpKind, Expr, Filter, GetAttr, GetItem,
    IfExpr, List, Map, Slice, Test, UnaryOp, UnaryOpKind,
};
use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use crate::syntax::names::is_identifier;

/// An expression with its guards, and what was found in it on the way.
#[derive(Default)]
pub(super) struct Rewritten {
    pub code: String,
    /// The dotted names that the expression reads.
    pub names: BTreeSet<String>,
    /// Each name that is compared with a written text, and that text.
    pub compared_texts: Vec<(String, String)>,
    pub filters: Vec<String>,
    pub tests: Vec<String>,
    pub methods: Vec<String>,
}

pub(super) fn rewrite(source: &str) -> Result<Rewritten, Error> {
    let tree = minijinja::machinery::parse_expr(source)?;

    let mut rewritten = Rewritten::default();
    rewritten.code = rewritten.operand(&tree, Binding::If);
    Ok(rewritten)
}

/// How tightly a form binds, loosest first. Brackets go only where they are needed, since minijinja
/// limits their depth.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    If,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Concat,
    Product,
    Power,
    Filter,
    Atom,
}

impl Binding {
    /// The binding that the right operand of an operator needs: the next tighter one.
    fn tighter(self) -> Binding {
        match self {
            Binding::If => Binding::Or,
            Binding::Or => Binding::And,
            Binding::And => Binding::Not,
            Binding::Not => Binding::Comparison,
            Binding::Comparison => Binding::Sum,
            Binding::Sum => Binding::Concat,
            Binding::Concat => Binding::Product,
            Binding::Product => Binding::Power,
            Binding::Power => Binding::Filter,
            Binding::Filter | Binding::Atom => Binding::Atom,
        }
    }
}

/// An operator's symbol and its binding.
fn operator(kind: &BinOpKind) -> (&'static str, Binding) {
    match kind {
        BinOpKind::ScOr => ("or", Binding::Or),
        BinOpKind::ScAnd => ("and", Binding::And),
        BinOpKind::Eq => ("==", Binding::Comparison),
        BinOpKind::Ne => ("!=", Binding::Comparison),
        BinOpKind::Lt => ("<", Binding::Comparison),
        BinOpKind::Lte => ("<=", Binding::Comparison),
        BinOpKind::Gt => (">", Binding::Comparison),
        BinOpKind::Gte => (">=", Binding::Comparison),
        BinOpKind::In => ("in", Binding::Comparison),
        BinOpKind::Add => ("+", Binding::Sum),
        BinOpKind::Sub => ("-", Binding::Sum),
        BinOpKind::Concat => ("~", Binding::Concat),
        BinOpKind::Mul => ("*", Binding::Product),
        BinOpKind::Div => ("/", Binding::Product),
        BinOpKind::FloorDiv => ("//", Binding::Product),
        BinOpKind::Rem => ("%", Binding::Product),
        BinOpKind::Pow => ("**", Binding::Power),
    }
}

fn comparison(kind: &CompareOpKind) -> &'static str {
    match kind {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}

fn literal(value: &Value) -> String {
    match value.kind() {
        ValueKind::String => serde_json::Value::from(value.to_string()).to_string(),
        // A number too large for a float. It would be written as `inf`, which reads as a name.
        ValueKind::Number if value.to_string() == "inf" => "1e999".to_owned(),
        _ => value.to_string(),
    }
}

/// `a.b.c`, if the expression is just that.
fn dotted_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Var(var) => Some(var.id.to_owned()),
        Expr::GetAttr(field) => Some(format!("{}.{}", dotted_name(&field.expr)?, field.name)),
        Expr::GetItem(item) => env_subscript(item),
        _ => None,
    }
}

/// `env.NAME` for `env['NAME']`, so that a workflow passes the variable on in either spelling.
fn env_subscript(item: &GetItem) -> Option<String> {
    let (Expr::Var(table), Expr::Const(key)) = (&item.expr, &item.subscript_expr) else {
        return None;
    };

    let key = key.value.as_str()?;
    if table.id != "env" || !is_identifier(key) {
        return None;
    }
    Some(format!("env.{key}"))
}

fn is_negation(expr: &Expr) -> bool {
    matches!(expr, Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Neg))
}

/// Writes one operand for a place that needs a binding.
type Write = fn(&mut Rewritten, &Expr, Binding) -> String;

impl Rewritten {
    /// An operand without a guard of its own, in brackets if it binds too loosely for its place.
    fn operand(&mut self, expr: &Expr, needed: Binding) -> String {
        let (code, binding) = self.form(expr);
        if binding < needed {
            format!("({code})")
        } else {
            code
        }
    }

    /// An operand whose size is checked before it is used.
    fn bounded(&mut self, expr: &Expr, _: Binding) -> String {
        format!("{}|_bounded", self.operand(expr, Binding::Filter))
    }

    /// An operand that is joined to other text. An empty text that is written out is intended.
    fn part(&mut self, expr: &Expr, needed: Binding) -> String {
        match expr {
            Expr::Const(_) => self.operand(expr, needed),
            Expr::BinOp(inner) if matches!(inner.op, BinOpKind::Add | BinOpKind::Concat) => {
                self.operand(expr, needed)
            }
            Expr::IfExpr(choice) => format!("({})", self.choice(choice, Rewritten::part)),
            _ => format!("{}|_part", self.operand(expr, Binding::Filter)),
        }
    }

    /// An argument that a filter puts into its input.
    fn inserted(&mut self, expr: &Expr, needed: Binding) -> String {
        match expr {
            Expr::Const(_) | Expr::BinOp(_) | Expr::IfExpr(_) => self.part(expr, needed),
            _ => format!("{}|_inserted", self.operand(expr, Binding::Filter)),
        }
    }

    /// The code for an expression, and how tightly that code binds.
    fn form(&mut self, expr: &Expr) -> (String, Binding) {
        if let Some(name) = dotted_name(expr) {
            self.names.insert(name.clone());
            return (name, Binding::Atom);
        }

        match expr {
            Expr::Var(var) => (var.id.to_owned(), Binding::Atom),
            Expr::Const(constant) => (literal(&constant.value), Binding::Atom),
            Expr::GetAttr(field) => (self.field(field), Binding::Atom),
            Expr::GetItem(item) => (self.subscript(item), Binding::Atom),
            Expr::Call(call) => (self.call(call), Binding::Atom),
            Expr::List(list) => (self.list(list), Binding::Atom),
            Expr::Map(map) => (self.table(map), Binding::Atom),
            Expr::Filter(filter) => (self.filter(filter), Binding::Filter),
            Expr::Test(test) => (self.test(test), Binding::Filter),
            Expr::Compare(chain) => (self.comparisons(chain), Binding::Comparison),
            Expr::IfExpr(choice) => (self.choice(choice, Rewritten::operand), Binding::If),
            Expr::Slice(slice) => self.slice(slice),
            Expr::UnaryOp(unary) => self.unary(unary),
            Expr::BinOp(binary) => self.binary(binary),
        }
    }

    fn field(&mut self, field: &GetAttr) -> String {
        let table = self.operand(&field.expr, Binding::If);
        format!("({table}).{}", field.name)
    }

    fn subscript(&mut self, item: &GetItem) -> String {
        let container = self.operand(&item.expr, Binding::Atom);
        let key = self.operand(&item.subscript_expr, Binding::If);
        format!("{container}[{key}]")
    }

    fn call(&mut self, call: &Call) -> String {
        if let Expr::GetAttr(method) = &call.expr {
            self.methods.push(method.name.to_owned());
        }

        let function = self.operand(&call.expr, Binding::Atom);
        let arguments = self.arguments(&call.args, Rewritten::bounded);
        format!("{function}({arguments})")
    }

    fn list(&mut self, list: &List) -> String {
        let mut items = Vec::new();
        for item in &list.items {
            items.push(self.operand(item, Binding::If));
        }

        format!("[{}]", items.join(", "))
    }

    fn table(&mut self, map: &Map) -> String {
        let mut entries = Vec::new();
        for (key, value) in map.keys.iter().zip(&map.values) {
            let key = self.operand(key, Binding::If);
            let value = self.operand(value, Binding::If);
            entries.push(format!("{key}: {value}"));
        }

        format!("{{ {} }}", entries.join(", "))
    }

    fn filter(&mut self, filter: &Filter) -> String {
        self.filters.push(filter.name.to_owned());

        // Only the filter of a `{% filter %}` block has no input.
        let input = match &filter.expr {
            Some(input) => self.bounded(input, Binding::Filter),
            None => String::new(),
        };

        let write: Write = match filter.name {
            "format" | "replace" | "map" => Rewritten::inserted,
            _ => Rewritten::bounded,
        };
        let arguments = self.arguments(&filter.args, write);

        format!("{input}|{}({arguments})", filter.name)
    }

    fn test(&mut self, test: &Test) -> String {
        self.tests.push(test.name.to_owned());

        let input = self.bounded(&test.expr, Binding::Filter);
        let arguments = self.arguments(&test.args, Rewritten::bounded);
        format!("{input} is {}({arguments})", test.name)
    }

    /// A chain such as `a < b < c`.
    fn comparisons(&mut self, chain: &Compare) -> String {
        let mut code = self.operand(&chain.expr, Binding::Sum);
        for link in &chain.ops {
            let right = self.operand(&link.expr, Binding::Sum);
            code += &format!(" {} {right}", comparison(&link.op));
        }
        code
    }

    fn unary(&mut self, unary: &UnaryOp) -> (String, Binding) {
        match unary.op {
            UnaryOpKind::Not => {
                let operand = self.operand(&unary.expr, Binding::Not);
                (format!("not {operand}"), Binding::Not)
            }
            // Brackets for each of a row of signs would soon be too deep for minijinja.
            UnaryOpKind::Neg if is_negation(&unary.expr) => {
                let operand = self.operand(&unary.expr, Binding::Filter);
                (format!("-{operand}"), Binding::Filter)
            }
            UnaryOpKind::Neg => {
                let operand = self.operand(&unary.expr, Binding::If);
                (format!("-({operand})"), Binding::Filter)
            }
        }
    }

    fn binary(&mut self, binary: &BinOp) -> (String, Binding) {
        self.note_compared_text(binary);

        let write: Write = match binary.op {
            BinOpKind::Mul => return (self.product(binary), Binding::Filter),
            BinOpKind::Add | BinOpKind::Concat => Rewritten::part,
            // A search in text turns a list into text first.
            BinOpKind::In => Rewritten::bounded,
            _ => Rewritten::operand,
        };

        let (symbol, binding) = operator(&binary.op);
        let left_needs = match binding {
            // Without brackets, `(a < b) == c` would become a chain of comparisons.
            Binding::Comparison => binding.tighter(),
            _ => binding,
        };

        let left = write(self, &binary.left, left_needs);
        let right = write(self, &binary.right, binding.tighter());
        (format!("{left} {symbol} {right}"), binding)
    }

    fn note_compared_text(&mut self, binary: &BinOp) {
        if matches!(binary.op, BinOpKind::Eq | BinOpKind::Ne)
            && let Some(name) = dotted_name(&binary.left)
            && let Expr::Const(constant) = &binary.right
            && let Some(text) = constant.value.as_str()
        {
            self.compared_texts.push((name, text.to_owned()));
        }
    }

    fn product(&mut self, binary: &BinOp) -> String {
        let left = self.operand(&binary.left, Binding::Filter);
        let right = self.operand(&binary.right, Binding::If);
        format!("{left}|_times({right})")
    }

    /// `a if condition else b`
    fn choice(&mut self, choice: &IfExpr, write_branch: Write) -> String {
        let if_true = write_branch(self, &choice.true_expr, Binding::Or);
        let condition = self.operand(&choice.test_expr, Binding::Or);
        let Some(if_false) = &choice.false_expr else {
            return format!("{if_true} if {condition}");
        };

        let if_false = write_branch(self, if_false, Binding::If);
        format!("{if_true} if {condition} else {if_false}")
    }

    fn slice(&mut self, slice: &Slice) -> (String, Binding) {
        let container = self.operand(&slice.expr, Binding::Atom);
        let start = self.slice_bound(slice.start.as_ref());
        let stop = self.slice_bound(slice.stop.as_ref());
        let Some(step) = &slice.step else {
            return (format!("{container}[{start}:{stop}]"), Binding::Atom);
        };

        let step = self.operand(step, Binding::If);
        let code = format!("{container}|_stepped({start}, {stop}, {step})");
        (code, Binding::Filter)
    }

    fn slice_bound(&mut self, bound: Option<&Expr>) -> String {
        match bound {
            Some(bound) => self.operand(bound, Binding::If),
            None => "none".to_owned(),
        }
    }

    fn arguments(&mut self, arguments: &[CallArg], write: Write) -> String {
        let mut written = Vec::new();
        for argument in arguments {
            written.push(match argument {
                CallArg::Pos(value) => write(self, value, Binding::If),
                CallArg::Kwarg(name, value) => {
                    format!("{name}={}", write(self, value, Binding::If))
                }
                CallArg::PosSplat(list) => {
                    format!("*({})|_bounded", write(self, list, Binding::If))
                }
                CallArg::KwargSplat(table) => {
                    format!("**({})|_bounded", write(self, table, Binding::If))
                }
            });
        }
        written.join(", ")
    }
}
