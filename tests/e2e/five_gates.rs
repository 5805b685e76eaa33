//! One CMake project with a shared library, from `init` to a push: with Linux's programs, and with
//! Windows' under Wine.

use std::fs::File;

use crate::pre_commit::local;
use crate::support::server::Minio;
use crate::support::{Outcome, Project, finish};
use crate::wine::under_wine;

const CMAKE_LISTS: &str = "
cmake_minimum_required(VERSION 3.20)
project(demo C)
add_library(engine SHARED engine.c)
add_executable(app app.c)
target_link_libraries(app engine)
enable_testing()
add_test(NAME app COMMAND app)
install(TARGETS app engine RUNTIME DESTINATION bin LIBRARY DESTINATION bin ARCHIVE EXCLUDE_FROM_ALL)
";

const HOOK: &str = r#"
import sys
marked = [name for name in sys.argv[1:] if "✗" in open(name).read()]
print("✗" if marked else "✓", *marked)
sys.exit(bool(marked))
"#;

/// The project on one of the two systems.
struct Host {
    project: Project,
    /// The git program, and any words before its arguments.
    git: &'static [&'static str],
    /// What was observed, which must be the same on both systems.
    story: Vec<String>,
}

impl Host {
    fn git(&self, arguments: &str) -> Outcome {
        let mut command = self.project.tool(self.git[0]);
        command.args(&self.git[1..]).args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
        ]);

        finish(command.args(arguments.split(' ')))
    }

    /// Runs `init`, and adds a commit hook and a remote cache to its config. Under Wine, `init`
    /// finds MinGW and no MSVC.
    fn init(&self, minio: &Minio) {
        let project = &self.project;
        project
            .write("CMakeLists.txt", CMAKE_LISTS)
            .write("engine.c", "int engine(void) { return 0; }\n");
        project
            .write(
                "app.c",
                "int engine(void);\nint main(void) { return engine(); }\n",
            )
            .write("check.py", HOOK);

        project.write(
            ".pre-commit-config.yaml",
            local(&[r"language: python, entry: python3 check.py, files: \.c$"]),
        );

        project.run("init").passes();

        // On Windows, ccache refuses what gcc writes for a path outside ASCII, so the paths are
        // made relative.
        let config = (project.read(".config/gates.toml"))
            .replace("[hooks]\n", "[hooks]\npre-commit = ['pre-commit']\n")
            .replace("[params]", "[params]\ncache = { default = 'ccache' }")
            .replace("\"auto\"", "'{{ params.cache }}'\nacross-checkouts = true");
        project.write(".config/gates.toml", config + &minio.table(true));

        for command in ["init -b main", "init --bare ../remote.git", "add ."] {
            self.git(command).passes();
        }

        project.run("hook install").passes();
    }

    /// Checks by its output that the hook ran, since Wine does not pass on a hook's exit code.
    fn commit(&mut self) {
        self.project.write("late.c", "// ✗\n");
        self.git("add late.c").passes();
        self.git("commit -m refused").says("✗ late.c");

        self.git("rm -f late.c").passes();
        self.git("commit -m good").says("passed");
        self.story.push(self.git("log --format=%s").passes().stdout);
    }

    /// The second build has no local cache, as on a fresh machine.
    fn build_twice(&mut self, cache: &str) {
        for _ in 0..2 {
            self.project.remove("build").remove("../state/compiler");
            let outcome = self
                .project
                .run(&format!("gate --format json -p cache={cache}"))
                .passes();
            let counts = &outcome.events("compiler-cache")[0];
            self.story.push(format!(
                "{cache}: {} hits, {} misses",
                counts["hits"], counts["misses"]
            ));

            self.story.push(outcome.outcomes().join(", "));
        }
    }

    fn list_archive(&mut self) {
        let dist = gates_host::files::list(&self.project.path("dist")).unwrap();
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(
            File::open(dist[0].path()).unwrap(),
        ));

        for entry in archive.entries().unwrap() {
            let name = entry.unwrap().path().unwrap().display().to_string();
            self.story
                .push(name.replace(".exe", "").replace(".dll", ".so"));
        }
    }

    fn push(&mut self) {
        self.project
            .write("engine.c", "int engine(void) { return 1 - 1; }\n");
        self.git("commit -am unchecked").says("passed");
        self.git("push ../remote.git main")
            .says("100% tests passed");

        self.project
            .write("engine.c", "int engine(void) { return 1; }\n");
        self.git("commit -am broken").says("passed");
        self.git("push ../remote.git main")
            .says("1 tests failed")
            .says("failed test");

        self.story.push(
            self.git("-C ../remote.git log --format=%s main")
                .passes()
                .stdout,
        );
    }
}

fn story_on(system: fn(Project) -> Project, git: &'static [&'static str]) -> Vec<String> {
    let minio = Minio::start();
    let mut project = Project::empty();
    project.root = project.outside.join("O'Brien's prøject");
    let mut host = Host {
        project: minio.keys(system(project)),
        git,
        story: Vec::new(),
    };

    host.init(&minio);
    host.commit();
    host.build_twice("ccache");
    host.build_twice("sccache");
    host.list_archive();
    host.push();
    host.story
}

#[test]
#[ignore = "needs CMake, Ninja, ccache, sccache, MinIO, Python, and Wine with the Windows builds of all but MinIO"]
fn windows_programs_under_wine_tell_the_same_story_as_linuxs() {
    let linux = story_on(|project| project, &["git"]);
    let gates = "pre-commit passed, build passed, test passed, pre-package passed, package passed";
    for line in [
        "good\n",
        gates,
        "ccache: 6 hits, 0 misses",
        "sccache: 6 hits, 0 misses",
    ] {
        assert!(linux.contains(&line.to_owned()), "{line} in {linux:#?}");
    }

    assert!(
        linux.iter().any(|line| line.ends_with("/bin/libengine.so")),
        "{linux:#?}"
    );

    // Wine's own processes may keep a pipe open, so the output goes through a file.
    let git = &[
        "sh",
        "-c",
        r#"wine git "$@" >../said 2>&1; code=$?; cat ../said; exit $code"#,
        "-",
    ];
    assert_eq!(story_on(under_wine, git), linux);
}
