//! When a tool is demanded, and how its version is read.

use crate::support::{Project, gate_of, on_path};

#[test]
fn a_tool_is_demanded_only_by_its_gates_and_its_version_is_asked_once() {
    let config = "[tools]\n\
                  maker = '>=3.24'\n\
                  absent = { when = 'ci' }\n\
                  [[gate]]\n\
                  name = 'lint'\n\
                  steps = ['helper mark lint']\n\
                  [[gate]]\n\
                  name = 'build'\n\
                  tools = ['maker']";

    let project = on_path(Project::new(config), &["bin"]);
    project
        .run("gate")
        .exits(3)
        .says("maker >=3.24 is not there")
        .says("fix: install it");

    project.run("gate lint").passes();
    assert_eq!(project.take_marks(), ["lint"]);

    project.fake_tool("bin/maker", "maker version 3.9.1");
    project.run("gate").exits(3).says("there is only 3.9.1 at");
    project.fake_tool("bin/maker", "maker version 3.31.6");
    project.settle().take_marks();
    for _ in 0..2 {
        project.run("gate build --only").passes();
    }
    assert_eq!(project.marks(), ["asked"]);

    crate::config::refused(
        &format!("[tools]\nmaker = 'new'\n{}", gate_of("")),
        "a range of versions",
    );
}

#[test]
fn a_tool_without_a_range_is_started_only_where_its_version_is_used() {
    let project = on_path(
        Project::new(&format!("tools.maker = {{}}\n{}", gate_of("'true'"))),
        &["shims"],
    );
    project.fake_tool("shims/maker", "maker 1.0");

    project.run("plan").passes();
    project.run("gate").passes();
    assert_eq!(project.marks(), [""; 0]);

    project
        .config(&format!(
            "tools.maker = {{}}\n{}sources = ['a']",
            gate_of("'true'")
        ))
        .write("a", "")
        .settle();

    project.run("gate").passes();
    assert_eq!(project.take_marks(), ["asked"]);

    project.run("plan").passes().says("nothing has changed");
    assert_eq!(project.marks(), [""; 0]);
}

#[test]
fn a_version_is_read_behind_a_packagers_banner() {
    let project = on_path(
        Project::new(&format!("tools.gcc = '>=13'\n{}", gate_of(""))),
        &["bin"],
    );
    project.fake_tool("bin/gcc", "gcc (crosstool-NG 1.26.0) 13.2.0");
    project.fake_tool("bin/nvidia-smi", "NVIDIA H100 PCIe, 81559 MiB, 550.54.15\n");

    project
        .run("doctor")
        .passes()
        .says("13.2.0 at")
        .says("NVIDIA H100 PCIe, 81559 MiB, driver 550.54.15");
}
