//! Damaged input for the parsers of our own, seeded. `FUZZ_CASES` makes it the long run.

use crate::pre_commit::{stock, with_hooks};
use crate::support::{Dice, Outcome, Project, number_from_env};

const DEFAULT_CASES: usize = 3000;

/// What `damaged` inserts. There is no `/`, so that no path becomes absolute.
#[rustfmt::skip]
const INSERTIONS: &[&[u8]] = &[
    b"\n", b"\r", b" ", b"\t", b"\"", b"'", b"\\", b":", b",", b"(", b")", b"[", b"]", b"{", b"}",
    b"<", b">", b"&", b"*", b"-", b".", b"#", b"=", b"0", b"9", b"99999999999999999999", b"null",
    b"\\u0000", b"\0", "é".as_bytes(), "漢".as_bytes(), b"\x1b[", b"\xff", b"\xc3",
];

pub fn cases() -> usize {
    number_from_env("FUZZ_CASES", DEFAULT_CASES)
}

/// For the tests that put many cases into one project: how many projects to make.
fn batches() -> usize {
    cases().div_ceil(DEFAULT_CASES)
}

/// The sample with a few cuts, repeats, replacements and insertions.
fn damaged(dice: &mut Dice, sample: &str) -> Vec<u8> {
    let mut bytes = sample.as_bytes().to_vec();
    for _ in 0..=dice.below(3) {
        let from = dice.below(bytes.len() + 1);
        let to = (from + dice.below(12)).min(bytes.len());
        let new = match dice.below(4) {
            0 => Vec::new(),
            1 => bytes[from..to].repeat(2),
            2 => dice.pick(INSERTIONS).to_vec(),
            _ => [dice.pick(INSERTIONS), &bytes[from..to]].concat(),
        };

        bytes.splice(from..to, new);
    }

    bytes
}

/// Asserts that xtask gave a verdict, and did not crash.
#[track_caller]
fn survived(outcome: Outcome) -> Outcome {
    assert!(
        matches!(outcome.code, Some(0 | 1)),
        "{:?}: {}",
        outcome.code,
        outcome.stderr
    );

    outcome.never_says("panicked")
}

#[test]
fn a_damaged_pre_push_line_is_refused_or_read_as_written() {
    let mut dice = Dice(1);
    let id = "ab".repeat(20);
    let sample = format!(
        "refs/heads/é {id} refs/heads/é {}\nHEAD@{{2 days ago}} {id} refs/tags/v1 {id}\n",
        "0".repeat(64)
    );

    for _ in 0..cases() {
        let input = damaged(&mut dice, &sample);
        let text = String::from_utf8_lossy(&input);
        match hooks::push::parse(&input) {
            Ok(updates) => assert_eq!(
                updates.len(),
                text.lines().filter(|line| !line.trim().is_empty()).count()
            ),
            Err(message) => assert!(message.to_string().starts_with("line "), "{message}"),
        }
    }
}

#[test]
fn damaged_diagnostics_never_break_the_report() {
    let samples = [
        "src/a b.cpp:12:7: error: expected ';'\n",
        "k.cu(9): warning #177-D: variable \"é\" unused\n",
        "  2>C:\\Program Files (x86)\\a.cpp(5,10): error C2065: 'x': undeclared\n",
        "CMake Error at cmake/x.cmake:4 (find_package):\n  No package\n",
        "error[E0308]: mismatched types\n --> src/main.rs:2:18\n",
    ];

    let mut dice = Dice(2);
    let text: Vec<u8> = (0..cases())
        .flat_map(|index| damaged(&mut dice, samples[index % samples.len()]))
        .collect();
    let project = Project::with_command("cat text; echo '\nlast.c:1: error: still read'");

    // Diagnostics without a file's name must not count as the root's, and use up the annotations.
    let nameless: String = (0..10)
        .map(|line| format!(":{line}: error: nowhere\n"))
        .collect();
    project
        .write("text", [nameless.into_bytes(), text].concat())
        .write("last.c", "");

    survived(project.run("gate --format github")).says("::error file=last.c,line=1::still read");
}

#[test]
fn a_damaged_journal_never_stops_the_recovery_of_others() {
    let mut dice = Dice(3);
    let sample = String::from_utf8(crate::stored::sample("journal.jsonl")).unwrap();

    // Each journal costs a process or two.
    for _ in 0..batches() {
        let project = Project::empty();
        let journals = if cfg!(windows) { 10 } else { 100 };
        for number in 0..journals {
            let journal = damaged(&mut dice, &sample);
            // Bytes that are not UTF-8 would only tear a line, as other damage does too.
            crate::stored::plant_journal(&project, number, &String::from_utf8_lossy(&journal));
        }

        crate::stored::plant_journal(&project, 999, &sample.replace("mark closing", "mark whole"));
        survived(project.run("cleanup --all"));
        assert!(project.marks().contains(&"whole".to_owned()));
    }
}

#[test]
fn a_damaged_file_gets_a_verdict_from_each_native_parser() {
    let samples = [
        (
            "json",
            r#"{"a": [1, -2.5e3, NaN, "\u00e9\ud83d\ude00é"], "b": {"c": null}}"#,
        ),
        (
            "yaml",
            "a: &x {b: 2001-02-03, c: [0x1f, !!float 1]}\nd:\n  <<: *x\n  ? [é]\n  : |\n\ttext\n",
        ),
        (
            "toml",
            "a = { b = 1979-05-27T07:32:00, c = \"\\té\" }\n[[d.e]]\nf = 'x'\n",
        ),
        (
            "xml",
            "<?xml version='1.0' encoding='latin1'?><!DOCTYPE a SYSTEM 'b'><a x:y='é'>&z;<!-- c \
             --></a>",
        ),
    ];

    let mut dice = Dice(4);
    for _ in 0..batches() {
        let project = with_hooks(&stock(
            "{id: check-json}, {id: check-yaml}, {id: check-toml}, {id: check-xml}",
        ));

        for (number, (ending, sample)) in samples.into_iter().cycle().take(1000).enumerate() {
            project.write(&format!("{number}.{ending}"), damaged(&mut dice, sample));
        }

        survived(project.run("gate"))
            .says("these hooks failed: check-json, check-yaml, check-toml, check-xml");
    }
}

/// Audits copies of `binary` in which a few bytes of `part` are overwritten, mostly with values
/// that make sizes and offsets overflow.
#[cfg(unix)]
pub fn audit_survives_damage_to(binary: &[u8], part: std::ops::Range<usize>) {
    let mut dice = Dice(5);
    for _ in 0..batches() {
        let step = "{ audit = { from = '{{ item }}.bin' }, for-each = '{{ range(300) | list }}', \
                    allow-failure = true }";
        let project = Project::with_steps(step);

        for number in 0..300 {
            let mut bytes = binary.to_vec();
            for _ in 0..=dice.below(4) {
                let start = part.start + dice.below(part.len() - 8);
                let any = dice.below(256) as u8;
                let width = dice.pick(&[1, 1, 2, 4, 8]);
                let value = dice.pick(&[0, 1, 0x7f, 0xff, any]);
                bytes[start..start + width].fill(value);
            }

            project.write(&format!("{number}.bin"), bytes);
        }

        survived(project.run("gate"))
            .says("it is damaged: ")
            .says("from outside")
            .never_says("xtask itself failed");
    }
}

/// A fatbin container with one cubin for sm_86. `flags` says how the payload is compressed.
#[cfg(unix)]
fn container(flags: u64, payload: &[u8]) -> Vec<u8> {
    let size = payload.len() as u64;
    let header = [
        0x10_0001_BA55_ED50,
        64 + size,
        2 | 64 << 32,
        size,
        size,
        86 << 32,
        0,
        flags,
        0,
        7,
    ];

    let mut bytes = header.map(u64::to_le_bytes).concat();
    bytes.extend(payload);
    bytes
}

#[cfg(unix)]
#[test]
fn damaged_device_code_and_elf_headers_get_an_error_or_a_table() {
    let zstd = b"\x28\xb5\x2f\xfd\x20\x07\x39\0\0.text.k";
    let fatbin = [
        container(0, b".text.k"),
        container(0x2000, b"\x70.text.k"),
        container(0x8000, zstd),
    ]
    .concat();

    let listed = format!("{fatbin:?}").replace('[', "{").replace(']', "}");
    let project = Project::empty();
    project.write(
        "k.c",
        format!("__attribute__((section(\".nv_fatbin\"))) const char code[] = {listed};"),
    );
    crate::bundle::compile(&project, "lib libk.so 0 k.c -Wl,--no-as-needed -lc");
    crate::audit::audit(&project, "from = 'libk.so', archs = '86-real'").passes();

    let library = std::fs::read(project.path("libk.so")).unwrap();
    let start = library
        .windows(fatbin.len())
        .position(|window| window == fatbin)
        .unwrap();
    audit_survives_damage_to(&library, start..start + fatbin.len());
    audit_survives_damage_to(&library, 0..1536);
}
