//! Visual Studio, and the `PATH` in the registry.

use super::toolkit;
use crate::support::{Project, gate_of};

#[test]
#[ignore = "changes PATH in the registry, so it is for Wine's"]
fn a_tool_that_an_installer_put_on_the_stored_path_is_found() {
    let project = Project::empty();
    let folder = project
        .fake_tool("installed/maker", "1.0")
        .with_file_name("");
    let install = format!(
        r"reg add 'HKCU\Environment' /v Path /f /d '{}'",
        folder.display()
    );
    project.config(&format!(
        "[tools]\nmaker = {{ install = '''{install} ''' }}\n{}",
        gate_of("'maker'")
    ));
    project.run("gate").exits(3);
    project.run("setup").passes();
    assert_eq!(project.output(), "1.0");
}

/// With Visual Studio 18 and 17, whose compilers say their toolset.
fn with_visual_studios(tools: &str, steps: &str) -> Project {
    let project = Project::new(&format!("[tools]\n{tools}\n{}", gate_of(steps)));
    let mut found = String::new();

    // The stand-in for vswhere gives one answer to every question, and who asks for the latest reads its end.
    for (major, toolsets) in [
        (17, &["14.38.33130", "14.39.33519", "14.41.34120"][..]),
        (18, &["14.50.35717"]),
    ] {
        for toolset in toolsets {
            let folder = format!("vs{major}/VC/Tools/MSVC/{toolset}");
            let banner = format!(
                "Microsoft (R) C/C++ Version {}\n",
                toolset.replace("14.", "19.")
            );
            project.fake_tool(&format!("{folder}/bin/HostX64/x64/cl"), &banner);
            project
                .write(&format!("../{folder}/include/keep"), "")
                .write(&format!("../{folder}/lib/x64/keep"), "");
            project.write(
                &format!("../vs{major}/VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt"),
                toolset,
            );
        }
        found += &format!(
            "instanceId: {major}\r\ninstallationName: VisualStudio/{major}.0\r\ninstallationVersion: {major}.0.1\r\ninstallationPath: {}\r\n\r\n",
            project.outside.join(format!("vs{major}")).display()
        );
    }

    project.fake_tool("x86/Microsoft Visual Studio/Installer/vswhere", &found);
    let programs = project.outside.join("x86");
    project.env("ProgramFiles(x86)", programs)
}

#[test]
#[ignore = "for Wine as .ci/windows sets it up: a real Visual Studio would be found too"]
fn visual_studio_of_any_age_gives_a_toolset_in_range_with_all_its_variables() {
    let names = "INCLUDE LIB LIBPATH VCToolsInstallDir VCToolsVersion VCINSTALLDIR VisualStudioVersion WindowsSDKVersion CMAKE_GENERATOR";
    let project = with_visual_studios("msvc = '<14.40'", &format!("'cl', 'helper env {names}'"));

    // As in a developer prompt of the other one.
    let other = project
        .outside
        .join(r"vs18\VC\Tools\MSVC\14.50.35717\include");
    let output = project
        .env("INCLUDE", format!(r"{};C:\mine", other.display()))
        .output();
    assert_eq!(output.matches(".39.33519").count(), 6, "{output}");

    for part in [
        r"vs17\VC\",
        "VisualStudioVersion=17.0",
        "CMAKE_GENERATOR=Visual Studio 17 2022",
        r"WindowsSDKVersion=10.0.22621.0\",
        r";C:\mine",
    ] {
        assert!(
            output.contains(part) && !output.contains("vs18"),
            "{part} in {output}"
        );
    }

    with_visual_studios("msvc = '*'", "'cl'")
        .run("gate")
        .passes()
        .says("19.50");
    with_visual_studios("msvc = '<14.30'", "")
        .run("gate")
        .exits(3)
        .says("14.50.35717, 14.41.34120, 14.39");
}

#[test]
#[ignore = "for Wine as .ci/windows sets it up: a real Visual Studio would be found too"]
fn visual_studio_gives_the_newest_toolset_that_the_toolkit_accepts() {
    let project = with_visual_studios("msvc = '*'\ncuda = '*'", "'cl'");
    let kit = toolkit(&project, "kit", "12.2");
    project
        .env("CUDA_PATH", kit)
        .run("gate")
        .passes()
        .says("19.39");
}
