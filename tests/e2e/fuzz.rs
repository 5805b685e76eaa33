//! Damaged input for the parsers of our own, seeded. `FUZZ_CASES` makes it the long run.

use crate::pre_commit::{stock, with_hooks};
use crate::support::{Dice, Outcome, Project};

pub fn cases() -> usize {
    std::env::var("FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap())
}

/// A few cuts, repeats and insertions. No `/` is put in, so that no path becomes absolute.
fn damaged(dice: &mut Dice, sample: &str) -> Vec<u8> {
    let pieces = "\n|\r| |\t|\"|'|\\|:|,|(|)|[|]|{|}|<|>|&|*|-|.|#|=|0|9|99999999999999999999|null|\\u0000|\0|é|漢|\u{1b}[";
    let pieces: Vec<&[u8]> = pieces
        .split('|')
        .map(str::as_bytes)
        .chain([&b"\xff"[..], b"\xc3"])
        .collect();
    let mut bytes = sample.as_bytes().to_vec();
    for _ in 0..=dice.below(3) {
        let from = dice.below(bytes.len() + 1);
        let to = (from + dice.below(12)).min(bytes.len());
        let new = match dice.below(4) {
            0 => Vec::new(),
            1 => bytes[from..to].repeat(2),
            2 => dice.pick(&pieces).to_vec(),
            _ => [dice.pick(&pieces), &bytes[from..to]].concat(),
        };

        bytes.splice(from..to, new);
    }
    bytes
}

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
    for input in (0..cases()).map(|_| damaged(&mut dice, &sample)) {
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

    // Without a name these once counted as the root's, and used up the annotations.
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
    for _ in 0..cases().div_ceil(3000) {
        let project = Project::empty();
        for number in 0..if cfg!(windows) { 10 } else { 100 } {
            let journal = damaged(&mut dice, &sample);
            // Bytes that are not UTF-8 can only make a line torn, and all others do that too.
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
            "<?xml version='1.0' encoding='latin1'?><!DOCTYPE a SYSTEM 'b'><a x:y='é'>&z;<!-- c --></a>",
        ),
    ];
    let mut dice = Dice(4);
    for _ in 0..cases().div_ceil(3000) {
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

/// Overwrites a few bytes of `part`, with values that sizes and offsets are weak against.
#[cfg(unix)]
pub fn audit_survives_damage_to(binary: &[u8], part: std::ops::Range<usize>) {
    let mut dice = Dice(5);
    for _ in 0..cases().div_ceil(3000) {
        let step = "{ audit = { from = '{{ item }}.bin' }, for-each = '{{ range(300) | list }}', allow-failure = true }";
        let project = Project::with_steps(step);
        for number in 0..300 {
            let mut bytes = binary.to_vec();
            for _ in 0..=dice.below(4) {
                let start = part.start + dice.below(part.len() - 8);
                let any = dice.below(256) as u8;
                bytes[start..start + dice.pick(&[1, 1, 2, 4, 8])]
                    .fill(dice.pick(&[0, 1, 0x7f, 0xff, any]));
            }

            project.write(&format!("{number}.bin"), bytes);
        }

        survived(project.run("gate"))
            .says("it is damaged: ")
            .says("from outside")
            .never_says("xtask itself failed");
    }
}

#[cfg(unix)]
#[test]
fn damaged_device_code_and_elf_headers_get_an_error_or_a_table() {
    let container = |flags: u64, payload: &[u8]| {
        let size = payload.len() as u64;
        let words = [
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
        [&words.map(u64::to_le_bytes).concat(), payload].concat()
    };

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
