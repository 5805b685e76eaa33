//! The workloads.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::measure::{Work, median, time};
use crate::support::server::Minio;
use crate::support::{Dice, Project, Running, finish, gate_of, provided};

type Case = fn(&Work);

pub const ALL: [(&str, Case); 13] = [
    ("steps", steps),
    ("output", output),
    ("hooks", hooks),
    ("commit", commit),
    ("clang-format", clang_format),
    ("unchanged", unchanged),
    ("push", push),
    ("archive", archive),
    ("s3", s3),
    ("cuda", cuda),
    ("cmake", cmake),
    ("audit", audit),
    ("watch", watch),
];

fn words(project: &Project, line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = project.tool(
        which::which(&words[0]).unwrap_or_else(|_| panic!("{} is not on PATH; see docs/development.md", words[0])),
    );
    command
        .args(&words[1..])
        .env("PREK_HOME", project.outside.join("prek"))
        .env("PRE_COMMIT_HOME", project.outside.join("pre-commit"));
    command
}

fn source(dice: &mut Dice, number: usize) -> String {
    let names = ["tensor", "stream", "shape", "kernel", "index", "buffer", "device", "result", "stride", "context"];
    let function = |dice: &mut Dice| {
        let (a, b, n) = (dice.pick(&names), dice.pick(&names), dice.below(100_000));
        format!(
            "int {a}_{b}_{n}(int {a}, int other) {{\n  int total = {a} * {};\n  if (total > other) {{\n    return total - {};\n  }}\n  return total;\n}}\n",
            dice.below(999),
            dice.below(99)
        )
    };
    format!("// File {number}.\n\n{}", (0..10 + dice.below(80)).map(|_| function(dice)).collect::<Vec<_>>().join("\n"))
}

/// A committed tree of about 4,500 C++ files under `src`, or the given repository.
fn tree(work: &Work, config: &str, hooks: &str) -> (Project, String) {
    let project = Project::empty();
    match &work.repo {
        Some(repo) => drop(project.git(&format!("clone --quiet '{repo}' ."))),
        None => {
            let mut dice = Dice(1);
            (0..4500 * work.scale).for_each(|n| {
                _ = project.write(&format!("src/part{}/unit{}/file{n}.cpp", n / 300, n / 15), source(&mut dice, n))
            });
            project.write("settings.json", "{\"a\": [1, 2]}\n").git("init");
        }
    }
    project
        .config(config)
        .write(".pre-commit-config.yaml", hooks)
        .write(".gitignore", "dist/\n")
        // A large tree would set off a repack in the background of the rounds.
        .git("config gc.auto 0; add --all; commit --quiet -m bench");
    // Git reads every file again that is as new as its index, by the second.
    std::thread::sleep(Duration::from_millis(1100));
    project.git("status");
    let count = project.git("ls-files").lines().count();
    (project, format!("{count} files"))
}

fn steps(work: &Work) {
    for (count, peer) in [(5, "just"), (200, "make")].map(|(count, peer)| (count * work.scale, peer)) {
        let project = Project::with_steps(&"'/bin/true',".repeat(count));
        let recipe = format!("all:\n{}", "\t/bin/true\n".repeat(count));
        project.write("justfile", &recipe).write("Makefile", &recipe).commit();
        work.compare(
            &format!("{count} steps of `/bin/true`"),
            peer,
            || project.command("gate"),
            || words(&project, peer),
        );
    }
}

fn output(work: &Work) {
    let project = Project::new("[[gate]]\nname = 'g'\nsecrets = ['TOKEN']\nsteps = ['/bin/cat ../text']")
        .env("TOKEN", "ghp_0123456789abcdefghij");
    let mut dice = Dice(2);
    let block: String = (0..10_000)
        .map(|n| {
            format!(
                "/work/src/part{}/file{n}.cpp:{}:7: warning: unused variable 'total' [-Wunused-variable] {:>8}\n",
                n % 15,
                dice.below(900),
                n
            )
        })
        .collect();
    let mut file = fs::File::create(project.outside.join("text")).unwrap();
    (0..200_000_000 * work.scale / block.len())
        .for_each(|_| std::io::Write::write_all(&mut file, block.as_bytes()).unwrap());
    let fresh = |command: Command| {
        ["state/logs", "log"].iter().for_each(|old| gates::host::files::remove(&project.outside.join(old)).unwrap());
        command
    };
    work.compare(
        &format!("{} MB of output, masked and logged", 200 * work.scale),
        "`cat \\| tee`",
        || fresh(project.command("gate")),
        || fresh(words(&project, "sh -c 'cat ../text | tee ../log'")),
    );
}

fn ten_stock_hooks() -> String {
    let ids = "trailing-whitespace end-of-file-fixer mixed-line-ending fix-byte-order-marker check-merge-conflict check-added-large-files check-case-conflict check-yaml check-json detect-private-key";
    let listed: String = ids.split(' ').map(|id| format!("  - id: {id}\n")).collect();
    format!("repos:\n- repo: builtin\n  hooks:\n{listed}")
}

/// Ten stock hooks before a commit: the installed hook alone, and with git's own work around it.
fn commit(work: &Work) {
    let config = format!("hooks.pre-commit = ['g']\n{}", gate_of("{ pre-commit = true }"));
    let [(ours, size), (peer, _)] = [(); 2].map(|()| tree(work, &config, &ten_stock_hooks()));
    ours.run("hook install").passes();
    time(&mut words(&peer, "prek install"));
    for (edits, unstaged) in [("", 0), (", with unstaged edits", 3)] {
        let stage = |project: &Project| {
            for n in 0..5 + unstaged {
                project.write(&format!("src/changed{n}.cpp"), format!("int a{};\n", gates::host::random()));
            }
            project.git("add src/changed0.cpp src/changed1.cpp src/changed2.cpp src/changed3.cpp src/changed4.cpp");
        };
        for project in [&ours, &peer] {
            stage(project);
            project.git("add --all; commit --quiet --no-verify -m start");
        }
        for (what, command) in [("The commit hook", "sh .git/hooks/pre-commit"), ("`git commit`", "git commit -m next")]
        {
            let prepare = |project: &Project| {
                stage(project);
                words(project, command)
            };
            work.compare(&format!("{what} for 5 of {size}{edits}"), "prek", || prepare(&ours), || prepare(&peer));
        }
    }
}

fn hooks(work: &Work) {
    let (project, size) = tree(work, &gate_of("{ pre-commit = true }"), &ten_stock_hooks());
    // A real repository has faults: fix those that can be, and leave out the files with others.
    project.run("gate");
    for file in project.run("gate --format json").fields("finding", "file") {
        let _ = fs::remove_file(project.path(&file));
    }
    let prek = || words(&project, "prek run --all-files");
    finish(&mut prek());
    project.git("add --all; commit --quiet --allow-empty -m fixed");
    let first = || {
        fs::remove_dir_all(&project.home).unwrap();
        project.command("gate")
    };
    work.compare(&format!("Ten stock hooks on {size}, first run"), "prek", first, prek);
    work.compare(&format!("Ten stock hooks on {size}, repeat run"), "prek", || project.command("gate"), prek);
}

fn clang_format(work: &Work) {
    let hooks = "repos:\n- repo: local\n  hooks:\n  - {id: clang-format, name: clang-format, entry: clang-format -i, language: python, additional_dependencies: [clang-format==18.1.8], types: [c++]}\n";
    let (project, size) = tree(work, &gate_of("{ pre-commit = true }"), hooks);
    project.write("changed.cpp", "").git("add --all");
    (0..3).for_each(|_| drop(project.settle().run("gate")));
    project.git("commit --quiet -am formatted");
    time(words(&project, "prek prepare-hooks").env("PREK_UV_SOURCE", "pip"));
    let edit = |command: Command| {
        project.write("changed.cpp", format!("int a{};\n", gates::host::random()));
        command
    };
    work.compare(
        &format!("clang-format on {size}, one changed"),
        "prek",
        || edit(project.command("gate")),
        || edit(words(&project, "prek run --all-files")),
    );
}

fn unchanged(work: &Work) {
    let (project, size) = tree(work, "[[gate]]\nname = 'g'\nsources = ['**']\nsteps = ['true']", "");
    time(&mut project.command("gate"));
    work.compare(
        &format!("Nothing to do over {size}"),
        "`git status`",
        || project.command("gate"),
        || words(&project, "git status"),
    );
}

/// What keeping a history costs, beside the same commands from a shell.
fn cmake(work: &Work) {
    let (count, commands) = (500 * work.scale, ["cmake -S . -B build -G Ninja", "cmake --build build"]);
    let [ours, peer] = [(); 2].map(|()| {
        let sources = "sources = ['CMakeLists.txt', 'include', 'src']\noutputs = ['build/liball.a']";
        let project = Project::new(&format!("[[gate]]\nname = 'build'\n{sources}\nsteps = {commands:?}"));
        let mut dice = Dice(3);
        for number in 0..count {
            let includes = format!("#include <stdio.h>\n#include <stdlib.h>\n#include \"part{}.h\"\n", number % 20);
            project.write(&format!("src/part{}/file{number}.c", number % 20), includes + &source(&mut dice, number));
            project.write(&format!("include/part{}.h", number % 20), "#pragma once\n");
        }
        let lists = "cmake_minimum_required(VERSION 3.20)\nproject(all C)\nfile(GLOB_RECURSE sources src/*.c)\n";
        project.write("CMakeLists.txt", format!("{lists}add_library(library ${{sources}})\ntarget_include_directories(library PRIVATE include)\nset_target_properties(library PROPERTIES OUTPUT_NAME all)\n"));
        project.write(".gitignore", "build/\n").git("init; config gc.auto 0; add --all; commit --quiet -m bench");
        project
    });
    let (name, bare) = ("the bare commands", || words(&peer, &format!("sh -c '{}'", commands.join(" && "))));
    work.compare(
        &format!("A CMake build of {count} files, cold"),
        name,
        || ours.remove("build").remove("../state").command("gate"),
        || {
            peer.remove("build");
            bare()
        },
    );
    let edit = |project: &Project| {
        project.write("src/part0/file0.c", format!("int edited = {};\n", gates::host::random() as u16));
    };
    work.compare(
        "The same after an edit to one file",
        name,
        || {
            edit(&ours);
            ours.command("gate")
        },
        || {
            edit(&peer);
            bare()
        },
    );
    std::thread::sleep(Duration::from_millis(1100));
    ours.git("commit --quiet -am edit; status");
    time(&mut ours.command("gate"));
    work.compare("The same with nothing to do", "`git status`", || ours.command("gate"), || words(&ours, "git status"));
}

fn push(work: &Work) {
    let (project, size) = tree(work, &gate_of("'true'"), &ten_stock_hooks());
    project.write(
        "../lines",
        format!(
            "refs/heads/main {} refs/heads/main {}\n",
            project.git("commit --allow-empty -m next; rev-parse HEAD"),
            project.git("rev-parse HEAD~1")
        ),
    );
    ["hook install", "gate"].into_iter().for_each(|command| _ = time(&mut project.command(command)));
    let hook = || {
        let mut command = project.tool(project.path(".git/hooks/pre-push"));
        command.args(["origin", "../remote"]).stdin(fs::File::open(project.outside.join("lines")).unwrap());
        command
    };
    work.compare(&format!("The pre-push hook on {size}, pass remembered"), "`git status`", hook, || {
        words(&project, "git status")
    });
}

fn archive(work: &Work) {
    let (project, size) = tree(work, "", "");
    fs::remove_dir_all(project.path(".git")).unwrap();
    project.config(&gate_of("{ archive = { from = '.', to = '../ours.tar.gz' } }"));
    for (name, peer) in
        [("`tar czf`", "tar czf ../peer.tar.gz ."), ("tar with pigz", "tar -I pigz -cf ../peer.tar.gz .")]
    {
        work.compare(&format!("tar.gz of {size}"), name, || project.command("gate"), || words(&project, peer));
        if work.alone {
            return;
        }
        let [ours, theirs] =
            ["ours", "peer"].map(|side| project.outside.join(format!("{side}.tar.gz")).metadata().unwrap().len());
        println!("| Its size | {ours} B | | {name} | {theirs} B | {:.3} |", ours as f64 / theirs as f64);
    }
}

fn s3(work: &Work) {
    let minio = Minio::start();
    let project = minio.keys(Project::new(&format!(
        "[cache]\ncompiler = 'ccache'\n{}{}",
        minio.table(true),
        gate_of("'echo $CCACHE_DIR'")
    )));
    let folder = std::path::PathBuf::from(project.output().trim());
    let mut dice = Dice(3);
    for n in 0..5000 * work.scale {
        let bytes: Vec<u8> = (0..dice.below(8400)).flat_map(|_| (dice.below(1 << 32) as u32).to_le_bytes()).collect();
        gates::host::files::write_atomic(&folder.join(format!("{:x}/{:x}/{n:031}R", n % 16, n / 16 % 16)), &bytes)
            .unwrap();
    }
    let aws = |from: &str, to: &str| {
        words(
            &project,
            &format!("aws s3 cp --quiet --recursive --endpoint-url {} --region us-east-1 {from} {to}", minio.endpoint),
        )
    };
    let (local, copy, count) = (folder.display().to_string(), project.outside.join("copy"), 5000 * work.scale);
    let save = || {
        for key in minio.objects("ccache/") {
            minio.bucket().delete(&key, &Default::default()).unwrap();
        }
        project.command("gate")
    };
    work.compare(&format!("A ccache folder of {count} files to S3"), "`aws s3 cp`", save, || {
        aws(&local, "s3://cache/peer")
    });
    let emptied =
        |folder: &std::path::Path, command: Command| gates::host::files::remove(folder).map(|()| command).unwrap();
    work.compare(
        "The same from S3",
        "`aws s3 cp`",
        || emptied(&folder, project.command("gate")),
        || emptied(&copy, aws("s3://cache/peer", &copy.display().to_string())),
    );
}

const MAKEFILE: &str = "\
export CMAKE_GENERATOR = Ninja
export CMAKE_BUILD_TYPE = Release
all:
\tpre-commit run --all-files --config ../peer.yaml
\tcmake -S third-party/tinymath -B build/third-party --install-prefix '$(CURDIR)/build/deps'
\tcmake --build build/third-party --target install
\tcmake -S . -B build/main -DCMAKE_PREFIX_PATH='$(CURDIR)/build/deps' -DCMAKE_CUDA_ARCHITECTURES='80-real;86-real;89-real'
\tcmake --build build/main
\tLD_LIBRARY_PATH='$(CURDIR)/build/deps/lib' ctest --test-dir build/main
\trm -rf build/stage && mkdir -p build/stage/engine dist
\tcp -r build/main/libengine.so build/main/engine-check build/deps/lib/libtinymath.so include build/stage/engine
\ttar czf dist/engine.tar.gz -C build/stage engine && sha256sum dist/engine.tar.gz >dist/engine.tar.gz.sha256
";

/// Neither side has a compiler cache, and the peer's hooks are already installed.
fn cuda(work: &Work) {
    let [ours, peer] = [(); 2].map(|()| Project::example("cuda").env("CUDACXX", provided("NVCC_12")));
    // Each further step of the scale adds a kernel and a C++ file, which is what the library has.
    for (project, number) in
        [&ours, &peer].into_iter().flat_map(|project| (1..work.scale).map(move |number| (project, number)))
    {
        let added = format!("target_sources(engine PRIVATE src/more{number}.cu src/more{number}.cpp)\n");
        project.write(
            &format!("src/more{number}.cu"),
            format!("__global__ void more{number}(float* x) {{ *x *= {number}; }}\n"),
        );
        project.write(
            &format!("src/more{number}.cpp"),
            format!("#include <vector>\nstd::vector<int> more{number}() {{ return {{{number}}}; }}\n"),
        );
        project.write("CMakeLists.txt", project.read("CMakeLists.txt") + &added);
    }
    ours.write(
        ".config/gates.toml",
        ours.read(".config/gates.toml").replace("compiler = \"auto\"", "compiler = \"none\""),
    )
    .commit();
    let ids = [
        ("trailing-whitespace-fixer", "text"),
        ("end-of-file-fixer", "text"),
        ("mixed-line-ending", "text"),
        ("check-merge-conflict", "text"),
        ("check-added-large-files", "file"),
        ("check-toml", "toml"),
        ("check-yaml", "yaml"),
    ];
    let listed = ids.map(|(id, kind)| {
        format!(
            "  - {{id: {id}, name: {id}, language: system, entry: {}/{id}, types: [{kind}]}}\n",
            provided("STOCK_HOOKS")
        )
    });
    peer.write("../peer.yaml", format!("repos:\n- repo: local\n  hooks:\n{}", listed.concat()))
        .write("Makefile", MAKEFILE)
        .commit();
    let cold = |project: &Project, command: Command| {
        [project.path("build"), project.path("dist"), project.home.clone()]
            .iter()
            .for_each(|old| gates::host::files::remove(old).unwrap());
        command
    };
    let name = "make, pre-commit, tar";
    work.compare(
        "examples/cuda, cold",
        name,
        || cold(&ours, ours.command("gate --cell 12.4")),
        || cold(&peer, words(&peer, "make")),
    );
    work.compare("examples/cuda, warm", name, || ours.command("gate --cell 12.4"), || words(&peer, "make"));
}

fn audit(work: &Work) {
    let project = Project::with_steps("{ audit = { from = 'libcurand.so.10', archs = ['80-real', '90-real'] } }");
    finish(project.tool("unzip").args(["-qj", &provided("CURAND_WHEEL"), "*/libcurand.so.10"])).passes();
    let list = || {
        let mut command = project.tool(provided("CUOBJDUMP"));
        command.args(["-lelf", "-lptx", "libcurand.so.10"]);
        command
    };
    work.compare("An audit of libcurand", "`cuobjdump -lelf -lptx`", || project.command("gate"), list);
}

/// From a save to the start of the first step. The peer is the same config, run by hand at that moment.
fn watch(work: &Work) {
    let (project, files) = tree(work, &gate_of("'helper hold step'"), "");
    let mut watcher = Running::start(project.command("gate --watch").stdout(Stdio::null()));
    let until_the_step = |start: &mut dyn FnMut()| {
        let started = Instant::now();
        start();
        let step = project.held("step");
        let elapsed = started.elapsed().as_secs_f64();
        step.release();
        elapsed
    };
    project.held("step").release();
    let mut rounds = Vec::new();
    for round in 0..21 {
        watcher.wait_for_notice("watching");
        let mut by_hand = None;
        let peer = until_the_step(&mut || by_hand = Some(project.start("gate")));
        by_hand.unwrap().finish().passes();
        rounds.push((until_the_step(&mut || _ = project.write("settings.json", round.to_string())), peer));
    }
    watcher.wait_for_notice("watching");
    let [own, peer, ratio] =
        [|round: &(f64, f64)| round.0, |round: &(f64, f64)| round.1, |round: &(f64, f64)| round.0 / round.1]
            .map(|pick| median(rounds.iter().map(pick).collect()));
    println!(
        "| From a save to the first step, {files} | {:.1} ms | | `xtask gate` by hand | {:.1} ms | {ratio:.3} |",
        own * 1e3,
        peer * 1e3
    );

    let processor_time = || -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", watcher.pid())).unwrap().flatten();
        let of_thread = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        threads.filter_map(of_thread).sum()
    };
    std::thread::sleep(Duration::from_secs(1));
    let before = processor_time();
    assert!(before > 0, "this kernel has no schedstat");
    std::thread::sleep(Duration::from_secs(5));
    println!(
        "| Its processor time in 5 idle seconds | {:.1} ms | | | | |",
        processor_time().saturating_sub(before) as f64 / 1e6
    );
    watcher.child.kill().unwrap();
    watcher.finish();
}
