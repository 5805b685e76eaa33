use std::fs;
use std::path::PathBuf;

use gates_config::eval::testing;
use gates_config::plan::commands::planned_commands;
use gates_host::Os;
use gates_host::env::Env;
use gates_host::process::{Command, Owner, Stdio};

use super::*;

/// A root, and an SDK beside it. In each text, `SDK!` stands for the path of that.
struct Host {
    top: PathBuf,
    _temp: tempfile::TempDir,
}

impl Host {
    fn new() -> Host {
        let temp = tempfile::tempdir().unwrap();
        let top = files::canonical(temp.path()).unwrap();
        let host = Host { top, _temp: temp };

        for name in [
            "root/libown.a",
            "sdk/liba.a",
            "sdk/libb.a",
            "sdk/c.lib",
            "sdk/x y/libd.a",
        ] {
            host.write(name, "");
        }
        host
    }

    fn expand(&self, text: &str) -> String {
        text.replace("SDK!", &files::slashed(&self.top.join("sdk")))
    }

    fn write(&self, name: &str, text: &str) {
        files::create_parent(&self.top.join(name)).unwrap();
        fs::write(self.top.join(name), self.expand(text)).unwrap();
    }

    fn run(&self, program: &str, arguments: &str) {
        let command = Command::find(program, &self.top, &Env::inherited()).unwrap();
        let command = command.args(self.expand(arguments).split(' '));
        let output = command.run(&Owner::standalone(), Stdio::ANSWER).unwrap();
        assert!(
            output.exit.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    /// The libraries that are found in the SDK.
    fn libraries(&self, step: &str, touched: &[&str]) -> Vec<String> {
        let root = self.top.join("root");
        let config = self.expand(&format!("[[gate]]\nname = 'g'\nsteps = [{step}]"));
        let mut scope = testing::scope(&config, &[]).with_facts(|facts| facts.root = root.clone());
        scope.environment.dir = root.clone();

        let commands = planned_commands(&scope, &scope.config.gates[0]);
        let found = outside_libraries(&root, &commands, touched);
        Vec::from_iter(
            found
                .iter()
                .map(|path| path.replace(&self.expand("SDK!/"), "")),
        )
    }
}

#[test]
fn a_command_links_by_path_by_name_and_by_variable() {
    let host = Host::new();
    for (step, library) in [
        ("'cc a.c libown.a SDK!/liba.a'", "liba.a"),
        ("'cc -L ../sdk -l b -lnone'", "libb.a"),
        ("'cc -LSDK! -l:liba.a'", "liba.a"),
        ("'cc -Wl,--whole-archive,SDK!/libb.a'", "libb.a"),
        ("'make \"LIBS=-LSDK! -la\"'", "liba.a"),
        ("'LIBRARY_PATH=SDK! cc -lb'", "libb.a"),
        ("'LDFLAGS=-LSDK! cc -la'", "liba.a"),
        ("'link /libpath:SDK! c.lib'", "c.lib"),
    ] {
        assert_eq!(host.libraries(step, &[]), [library], "{step}");
    }
}

#[test]
fn a_build_description_links_too() {
    let host = Host::new();
    for (name, text, library) in [
        (
            "b/build.ninja",
            "build app: link a.o | SDK!/x$ y/libd.a",
            "x y/libd.a",
        ),
        (
            "b/CMakeFiles/app.dir/link.txt",
            "cc a.o ../../sdk/liba.a",
            "liba.a",
        ),
        ("b/link.rsp", "\"SDK!/x y/libd.a\"", "x y/libd.a"),
        (
            "Makefile",
            "A ?= SDK!\nB := $(A)\nC = $(C)$(C)\napp:\n\tcc -L${B} $(C) -lb",
            "libb.a",
        ),
    ] {
        host.write(&format!("root/{name}"), text);
        assert_eq!(host.libraries("'make'", &[name]), [library], "{name}");
    }

    host.write("root/Makefile", "app:\n\tcc $(WHERE)/liba.a");
    assert_eq!(
        host.libraries("'make WHERE=SDK!'", &["Makefile"]),
        ["liba.a"]
    );

    host.write("root/notes.txt", "SDK!/liba.a");
    assert!(
        host.libraries("'make'", &["notes.txt", "gone.ninja"])
            .is_empty()
    );
}

#[test]
fn a_program_loads_libraries_and_theirs() {
    if Os::HERE == Os::Windows {
        return;
    }

    let host = Host::new();
    host.write("a.c", "int main(void) { return 0; }");
    host.run("cc", "-shared a.c -o sdk/libdeep.so");
    host.run(
        "cc",
        "-shared a.c -o sdk/libtop.so -Wl,--no-as-needed,-rpath,$ORIGIN -Lsdk -ldeep",
    );
    host.run("cc", "a.c -o root/plain -Wl,--no-as-needed -Lsdk -ltop");
    host.run(
        "cc",
        "a.c -o root/app -Wl,--no-as-needed,-rpath,SDK! -Lsdk -ltop",
    );
    host.run("mkfifo", "-m 755 root/pipe root/pipe.so root/pipe.ninja");

    let both = ["libdeep.so", "libtop.so"];
    let bundle = "{ bundle = { dir = '.', search = 'SDK!' } }";
    assert_eq!(
        host.libraries("'ctest'", &["app", "pipe", "pipe.so", "pipe.ninja"]),
        both
    );
    assert_eq!(
        host.libraries("'LD_LIBRARY_PATH=SDK! ctest'", &["plain"]),
        both
    );
    assert_eq!(host.libraries(bundle, &["plain"]), both);
    assert!(host.libraries("'ctest'", &["plain"]).is_empty());

    host.run("cp", "sdk/libdeep.so root");
    assert_eq!(host.libraries(bundle, &["libdeep.so"]), ["libdeep.so"]);
}
