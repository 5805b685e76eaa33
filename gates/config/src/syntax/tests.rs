//! Commands, words and templates: what they parse to, and where their errors point.

use super::builtin::{ArgumentKind, Builtin};
use super::command::{Command, Compound, Join, Line, Part, Redirect, Script, Word};
use super::template::{Piece, Template};
use super::{quote, suggest};

/// Quoted text is in `<>`, and an expression is `@`.
fn show_word(word: &Word) -> String {
    word.0.iter().map(show_part).collect()
}

fn show_part(part: &Part) -> String {
    match part {
        Part::Bare(text) => text.clone(),
        Part::Quoted(text) => format!("<{text}>"),
        Part::Variable {
            name,
            default: None,
            ..
        } => format!("var({name})"),
        Part::Variable {
            name,
            default: Some(default),
            ..
        } => format!("var({name} or {})", show_word(default)),
        Part::Output { script, .. } => format!("output({})", show_script(script)),
        Part::Expr { .. } => "@".to_owned(),
        Part::Home => "home()".to_owned(),
    }
}

fn show_script(script: &Script) -> String {
    Vec::from_iter(script.0.iter().map(show_line)).join(" THEN ")
}

fn show_command(command: &Command) -> String {
    let mut items = Vec::new();
    let redirects = match command {
        Command::Simple(simple) => {
            items.extend(
                simple
                    .assignments
                    .iter()
                    .map(|(name, value)| format!("set({name}, {})", show_word(value))),
            );
            items.extend(simple.words.iter().map(show_word));
            &simple.redirects
        }
        Command::Compound(compound, redirects) => {
            let kind = match compound {
                Compound::If { .. } => "if".to_owned(),
                Compound::For { name, words, .. } => format!("for {name} of {}", words.len()),
                Compound::Subshell(_) => "subshell".to_owned(),
                Compound::Group(_) => "group".to_owned(),
            };

            items.push(format!(
                "{kind}[{}]",
                Vec::from_iter(compound.scripts().into_iter().map(show_script)).join(", ")
            ));
            redirects
        }
    };

    for redirect in redirects {
        items.push(match redirect {
            Redirect::Read(file) => format!("read({})", show_word(file)),
            Redirect::Write {
                stream,
                append: false,
                file,
            } => format!("write({stream:?}, {})", show_word(file)),
            Redirect::Write {
                stream,
                append: true,
                file,
            } => format!("append({stream:?}, {})", show_word(file)),
            Redirect::Merge(stream) => format!("merge({stream:?})"),
        });
    }
    items.join(" ")
}

fn show_line(line: &Line) -> String {
    let mut shown = String::new();
    for (join, pipeline) in &line.0 {
        shown += match join {
            Join::Then => "",
            Join::And => " AND ",
            Join::Or => " OR ",
        };
        if pipeline.negated {
            shown += "NOT ";
        }

        shown += &pipeline
            .stages
            .iter()
            .map(show_command)
            .collect::<Vec<_>>()
            .join(" PIPE ");
    }
    shown
}

fn assert_parses(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let script = Script::parse(text).unwrap_or_else(|error| panic!("{text}: {error:?}"));
        assert_eq!(show_script(&script), *expected, "{text}");
    }
}

#[test]
fn lines_joins_and_pipes() {
    assert_parses(&[
        ("a; b\n\nc;", "a THEN b THEN c"),
        ("a&&b||c|d", "a AND b OR c PIPE d"),
        ("a &&\n  # why\n  b |\n c", "a AND b PIPE c"),
        ("! a | b", "NOT a PIPE b"),
        ("a \\\n b \\\r\n c", "a b c"),
        ("a b#c # d", "a b#c"),
        ("X=1 Y= a Z=2", "set(X, 1) set(Y, ) a Z=2"),
        ("X=1", "set(X, 1)"),
        ("1X=a", "1X=a"),
    ]);
}

#[test]
fn blocks() {
    assert_parses(&[
        (
            "if a; then b; elif c\nthen d fi; else e; fi > f",
            "if[a, b, c, d fi, e] write(Out, f)",
        ),
        (
            "for x in a 'b c'\ndo { y; } done | z",
            "for x of 2[group[y]] PIPE z",
        ),
        ("(a;b)&&{ c\n}", "subshell[a THEN b] AND group[c]"),
        (
            r#"a "x$(b ")" | c)"y; iffy {{ 1 }}"#,
            "a <x>output(b <)> PIPE c)y THEN iffy @",
        ),
        (
            "set -euxo pipefail; set +x",
            "set -euxo pipefail THEN set +x",
        ),
    ]);
}

#[test]
fn redirects() {
    assert_parses(&[
        ("a <in >out", "a read(in) write(Out, out)"),
        ("a 2>> log b", "a b append(Err, log)"),
        ("a > f 2>&1", "a write(Out, f) merge(Err)"),
        ("a >&2", "a merge(Out)"),
        ("a &> f", "a write(Out, f) merge(Err)"),
        ("a 2 > f", "a 2 write(Out, f)"),
    ]);
}

#[test]
fn quotes_escapes_variables_and_templates() {
    assert_parses(&[
        (r#"a 'b c'"d"* '' """#, "a <b cd>* <> <>"),
        (r#"a '$X' "$X" ${X}y $ $/"#, "a <$X> var(X) var(X)y $ $/"),
        ("a ${X:-b ${Y:-c}}", "a var(X or b var(Y or c))"),
        (r"a b\ c \* \;", "a b< >c <*> <;>"),
        (
            r#"a "\"\$" "C:\dir" 'C:\dir'"#,
            r#"a <"$> <C:\dir> <C:\dir>"#,
        ),
        ("a ~ ~/b ~b b~ '~'", "a home() home()/b ~b b~ <~>"),
        ("a -j{{ jobs + 1 }} '{{ os }}'", "a -j@ @"),
        ("a {{ 'x; y' }}", "a @"),
        ("a {} '{b,c}' é", "a {} <{b,c}> é"),
    ]);
}

#[test]
fn errors_point_at_their_cause() {
    // The command, the text from the error's position on, and a part of the message.
    for (text, rest, message) in [
        ("# only this", "# only this", "is empty"),
        ("a\0", "\0", "NUL"),
        ("a &", "&", "background jobs"),
        ("a && ; b", "; b", "is missing"),
        ("a |& b", "& b", "`|&`"),
        ("f() { a; }", "() { a; }", "functions"),
        ("a; (b", "(b", "no `)`"),
        ("{ a }", "{ a }", "no `}`"),
        ("(a) b", "b", "follows a block"),
        ("a; fi", "fi", "closes nothing"),
        ("if a then b; fi", "if a then b; fi", "no `then`"),
        ("if a; then fi", "fi", "is missing"),
        ("( ( ( ( ( ( ( ( ( ( ( ( ( a", " a", "nested deeper"),
        ("set +e", "set +e", "takes only"),
        ("a <<EOF", "<<EOF", "here-documents"),
        ("a 3> f", "3> f", "streams other than"),
        ("a > | b", "| b", "names no file"),
        ("a; while x", "while x", "no `while`"),
        ("a $(b", "$(b", "no `)`"),
        ("a \"`b`\"", "`b`\"", "backticks"),
        ("a $((1))", "$((1))", "arithmetic"),
        ("a ${{ os }}", "${{ os }}", "GitHub's syntax"),
        ("a $1", "$1", "`$1`"),
        ("a ${X%.c}", "${X%.c}", "`${...}`"),
        ("a b.{c,h}", "b.{c,h}", "brace expansion"),
        ("é 'b", "'b", "never closed"),
        (r"a build\tools", r"\tools", "backslash"),
        (r"a build\*", r"\*", "backslash"),
        (r#"a "C:\dir\""#, r#""C:\dir\""#, "backslash"),
        (r#"a "\\server\share""#, r#"\\server\share""#, "backslash"),
        ("a {% if x %}", "{% if x %}", "statements"),
        ("a; rm -i f", "rm -i f", "no flag `-i`"),
        ("echo -e a", "echo -e a", "only the flag -n"),
        ("export 1=a", "export 1=a", "NAME=value"),
        ("[ -f a", "[ -f a", "no `]`"),
        ("test a -o b", "test a -o b", "does not understand"),
    ] {
        let error = Script::parse(text).expect_err(text);

        assert!(error.to_string().contains(message), "{text}: {error}");
        assert_eq!(&text[error.at..], rest, "{text}");
    }
}

#[test]
fn messages_keep_their_braces() {
    let too_long = format!("a {{{{ {}", "b".repeat(5000));
    for (text, message) in [
        ("a {% if x %}", "`{% %}` statements are not supported"),
        ("a ${{ os }}", "`${{ }}` is GitHub's syntax"),
        ("a {{ os", "this `{{` is never closed"),
        (
            "a ${X%.c}",
            "the portable language has no such `${...}` form",
        ),
        (
            &too_long,
            "this `{{` has no `}}` within the limit of 2000 bytes",
        ),
    ] {
        assert_eq!(Script::parse(text).unwrap_err().to_string(), message);
    }
}

#[test]
fn quoted_text_parses_back_to_one_word() {
    for text in [
        "",
        "plain/a.txt",
        "a b",
        "it's",
        "$X `y` \\ \"z\"",
        "*",
        "~",
        "#",
        "a\nb",
        "{a,b}",
        "a;b|c",
    ] {
        let script = Script::parse(&format!("program {}", quote(text))).unwrap();
        let words = script.commands().next().unwrap().words();
        let arguments: Vec<_> = words[1..].iter().map(|word| word.literal()).collect();
        assert_eq!(arguments, [Some(text.to_owned())]);
    }
}

#[test]
fn a_list_of_arguments_has_only_templates() {
    let arguments = ["a b", "$X*", "-j{{ jobs }}"].map(|text| Template::parse(text).unwrap());
    let script = Script::from_arguments(arguments.into()).unwrap();
    assert_eq!(show_line(&script.0[0]), "<a b> <$X*> <-j>@");
    assert!(Script::from_arguments(Vec::new()).is_err());
}

#[test]
fn a_template_is_text_and_expressions() {
    for (text, expected) in [
        ("", &[][..]),
        ("a } {b} {%d", &["a } {b} {%d"]),
        ("{{ a }}{{ b }}", &["@", "@"]),
        ("é{{ '}}' }} b", &["é", "@", " b"]),
    ] {
        let template = Template::parse(text).unwrap();
        let pieces: Vec<&str> = template
            .0
            .iter()
            .map(|piece| match piece {
                Piece::Text(text) => text,
                Piece::Expr(_) => "@",
            })
            .collect();
        assert_eq!(pieces, expected, "{text}");
    }
    for text in ["{{ a", "{{ }}", "{{ a + }}", "a {%- for x in y %}"] {
        assert!(Template::parse(text).is_err(), "{text}");
    }
}

fn flags(letters: &str) -> ArgumentKind {
    ArgumentKind::Flags(letters.to_owned())
}

#[test]
fn flags_of_built_ins() {
    for (builtin, word, expected) in [
        (Builtin::Rm, "-rf", flags("rf")),
        (Builtin::Rm, "--force", flags("f")),
        (Builtin::Rm, "--", ArgumentKind::EndOfFlags),
        (Builtin::Rm, "-ri", ArgumentKind::Unknown),
        (Builtin::Mkdir, "--parents", flags("p")),
        (Builtin::Cp, "--parents", ArgumentKind::Unknown),
        (Builtin::Cat, "-", ArgumentKind::Operand),
        (Builtin::Echo, "--", ArgumentKind::Operand),
    ] {
        assert_eq!(builtin.classify(word), expected, "{builtin:?} {word}");
    }
}

#[test]
fn a_suggestion_is_the_closest_name_or_the_list() {
    assert_eq!(suggest("biuld", ["test", "build"]), "did you mean `build`?");
    assert_eq!(
        suggest("FOR_EACH", ["for-each"]),
        "did you mean `for-each`?"
    );
    assert_eq!(
        suggest("lint", ["test", "build"]),
        "choose from: test, build"
    );
    assert_eq!(suggest("lint", []), "none is defined");
}
