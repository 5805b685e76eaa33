//! The line that names the cause is in the excerpt, whatever other jobs print after it. The output
//! is that of the real tools, but for compute-sanitizer's.

use crate::support::{Outcome, Project};

/// What other jobs print after the failure.
fn other_jobs() -> String {
    String::from_iter((1..=80).map(|number| format!("other job {number}\n")))
}

/// Runs `command` and then the other jobs in one step, which fails.
fn excerpt_of(project: &Project, command: &str) -> Outcome {
    project.write("others", other_jobs());
    project.config(&format!(
        "[[gate]]\nname = 'g'\nsteps = ['''{command} || true; helper show others + exit 1''']"
    ));
    project.run("gate -q").exits(1).never_says("other job 40")
}

#[test]
fn a_killed_compiler_is_found_above_other_output_and_the_jobs_to_try_are_named() {
    let project = Project::with_command("helper show output + say {{ jobs }} + exit 1");
    let killed = "gcc: fatal error: Killed signal terminated program cc1\n";
    project.write("output", killed.to_owned() + &other_jobs());

    project
        .run("gate -q -j 6")
        .exits(1)
        .says("for lack of memory; try fewer jobs than 6, such as `-j 3`");
    project.run("gate -q -j 1").says("`jobs` is 1 already");

    project.write("output", "CUDA error: out of memory\n");
    project.run("gate -q").never_says("lack of memory");

    project.write("output", killed);
    excerpt_of(&project, "helper show output").says("give the build tool `-j {{ jobs }}`");
}

/// compute-sanitizer needs a GPU. These lines follow the format in NVIDIA's manual for CUDA 12.4.
#[test]
fn compute_sanitizer_shows_one_report_for_all_threads() {
    let report = |thread| {
        format!(
            "========= Invalid __global__ write of size 4 bytes\n\
             =========     at scale(float *)+0x70 in scale.cu:9\n\
             =========     by thread ({thread},0,0) in block (0,0,0)\n\
             =========     Address 0x7f0000000400 is out of bounds\n\
             =========     Saved host backtrace up to driver entry point at kernel launch time\n\
             =========     Host Frame: [0x2774ec]\n\
             =========                in /lib/x86_64-linux-gnu/libcuda.so.1\n\
             =========     Host Frame:cudaLaunchKernel [0x6a578]\n\
             =========                in /work/unit\n\
             =========     Host Frame:run_scale() [0xaf55]\n\
             =========                in /work/unit\n\
             =========\n"
        )
    };
    let reports = String::from_iter((0..32).map(report));

    let project = Project::empty();
    project.write(
        "output",
        format!("========= COMPUTE-SANITIZER\n{reports}========= ERROR SUMMARY: 32 errors\n"),
    );

    excerpt_of(&project, "helper show output")
        .says("| ========= Invalid __global__ write")
        .says("in scale.cu:9")
        .says("Host Frame:run_scale()")
        .says("ERROR SUMMARY: 32 errors")
        .never_says("libcuda")
        .never_says("thread (1,");
}

#[cfg(unix)]
mod real {
    use super::*;
    use crate::support::{finish, provided};

    fn compile(project: &Project, compiler: &str, arguments: &str) {
        finish(project.tool(compiler).args(arguments.split(' '))).passes();
    }

    /// Builds `out` with `command` under make and under Ninja, with other jobs after it.
    fn under_each_build_tool(project: &Project, command: &str) -> [Outcome; 2] {
        project.write("others", other_jobs());
        project.write(
            "Makefile",
            format!("all: out rest\nout:\n\t{command}\nrest:\n\t@cat others\n"),
        );
        project.write(
            "rules",
            format!(
                "rule fail\n  command = {command}\n  description = Making out\n\
                 rule rest\n  command = cat others\nbuild out: fail\nbuild rest: rest\n"
            ),
        );

        [
            ("make -k", "out] "),
            ("ninja -f rules -j1 -k0", "| FAILED: "),
        ]
        .map(|(tool, failure)| {
            project.config(&format!("[[gate]]\nname = 'g'\nsteps = ['{tool}']"));
            let outcome = project.run("gate -q").exits(1);
            outcome.says(failure).never_says("other job 40")
        })
    }

    #[test]
    #[ignore = "needs make and Ninja"]
    fn a_failed_command_is_shown_with_its_output() {
        let project = Project::empty();
        project.write("a.c", "int n; int *f(void) { return &n; }\n");
        let link = "gcc -fno-pic -shared a.c -o out";
        for outcome in under_each_build_tool(&project, link) {
            outcome.says("recompile with -fPIC").says(link);
        }
        excerpt_of(&project, link).says("recompile with -fPIC");

        project.write(
            "generate",
            "seq 50; echo the schema lacks a version; exit 3\n",
        );
        for outcome in under_each_build_tool(&project, "sh generate -o out") {
            outcome
                .says("| sh generate -o out\n")
                .says("| the schema lacks a version\n")
                .never_says("| 25\n");
        }

        // gcc runs its compiler through this.
        project.write("killed", "kill -9 $$\n");
        for outcome in under_each_build_tool(&project, "gcc -wrapper sh,killed -c a.c -o out") {
            outcome.says("Killed signal").says("for lack of memory");
        }
    }

    #[test]
    #[ignore = "needs make, Ninja and nvcc"]
    fn nvcc_and_ptxas() {
        let project = Project::empty();
        let command = format!("{} -cubin k.cu -o out", provided("NVCC_12"));

        project.write("k.cu", "__global__ void k() { y = 1; }\n");
        for outcome in under_each_build_tool(&project, &command) {
            outcome.says("k.cu(1): error: identifier \"y\" is undefined");
        }

        project.write(
            "k.cu",
            "__device__ int g();\n__global__ void k() { g(); }\n",
        );
        excerpt_of(&project, &command).says("Unresolved extern function");
    }

    /// Runs `command` as ctest's first test, in each way that shows a test's output.
    fn under_ctest(project: &Project, command: &str) -> [Outcome; 3] {
        project.write("others", other_jobs());
        let others = (1..=40).map(|number| format!("add_test(other{number} true)\n"));
        project.write(
            "CTestTestfile.cmake",
            format!("add_test(first {command})\n{}", String::from_iter(others)),
        );

        [
            "'ctest --output-on-failure'",
            "'ctest -V'",
            "{ run = 'ctest --output-junit r.xml', tests = 'r.xml' }",
        ]
        .map(|step| {
            project.config(&format!("[[gate]]\nname = 'g'\nsteps = [{step}]"));
            let outcome = project.run("gate -q").exits(1);
            outcome.says("first").never_says("other20")
        })
    }

    #[test]
    #[ignore = "needs CMake"]
    fn ctest_shows_the_output_of_a_failed_test() {
        let project = Project::empty();
        project.write("test", "seq 50; echo the sum is off by 3; exit 1\n");
        for outcome in under_ctest(&project, "sh test") {
            outcome.says("the sum is off by 3");
        }
    }

    #[test]
    #[ignore = "needs CMake, g++ and GoogleTest"]
    fn googletest() {
        let project = Project::empty();
        project.write(
            "t.cpp",
            r#"#include <gtest/gtest.h>
            TEST(Gemm, Sums) { puts("seed 7"); EXPECT_EQ(4, 5) << "wrong corner"; }
            TEST(Gemm, Loud) {
              for (int i = 0; i < 200; i++) { EXPECT_NE(i, 100) << "bad row"; puts("row done"); }
            }
            class Size : public testing::TestWithParam<int> {};
            TEST_P(Size, Fits) {}
            INSTANTIATE_TEST_SUITE_P(All, Size, testing::Range(0, 40));
            TEST(Crash, DISABLED_Ends) { fputs("no device\n", stderr); _Exit(3); }"#,
        );
        compile(&project, "g++", "t.cpp -lgtest -lgtest_main -o t");

        let alone = excerpt_of(&project, "./t");
        for outcome in under_ctest(&project, "./t").into_iter().chain([alone]) {
            outcome
                .says("Gemm.Sums")
                .says("seed 7")
                .says("wrong corner")
                .says("bad row")
                .never_says("Fits/20");
        }

        let crash = "./t --gtest_also_run_disabled_tests";
        excerpt_of(&project, &format!("{crash} || ./t --gtest_filter=All*"))
            .says("| [ RUN      ] Crash.DISABLED_Ends\n  | no device");
    }

    #[test]
    #[ignore = "needs CMake, g++ and Catch2"]
    fn catch2() {
        let project = Project::empty();
        project.write(
            "t.cpp",
            r#"#include <catch2/catch_test_macros.hpp>
            TEST_CASE("sums") { SECTION("last row") { INFO("wrong corner"); CHECK(4 == 5); } }
            TEST_CASE("notes") { for (int i = 0; i < 30; i++) WARN("slow path"); }"#,
        );
        let catch2 = provided("CATCH2");
        let libraries = format!("-L{catch2}/lib -Wl,-rpath,{catch2}/lib -lCatch2Main -lCatch2");
        compile(
            &project,
            "g++",
            &format!("t.cpp -I{catch2}/include {libraries} -o t"),
        );

        let command = "./t --order decl";
        let alone = excerpt_of(&project, command);
        for outcome in under_ctest(&project, command).into_iter().chain([alone]) {
            outcome
                .says("sums\n")
                .says("  last row\n")
                .says("CHECK( 4 == 5 )")
                .says("wrong corner");
        }
    }

    #[test]
    #[ignore = "needs pytest"]
    fn pytest() {
        let project = Project::empty();
        let steps = "    x = 1\n".repeat(30);
        project.write(
            "test_a.py",
            format!(
                "def test_sums():\n{steps}    print('seed', 7)\n    assert x == 5, 'wrong corner'\n\
                 def test_shape():\n    raise ValueError('bad shape')\n"
            ),
        );

        excerpt_of(&project, "pytest")
            .says("_ test_sums _")
            .says("| >       assert x == 5")
            .says("| E       AssertionError: wrong corner")
            .says("| test_a.py:33: AssertionError")
            .says("| seed 7")
            .says("| E       ValueError: bad shape")
            .never_says("x = 1");
    }

    #[test]
    #[ignore = "needs CMake and gcc's sanitizers"]
    fn address_sanitizer() {
        let project = Project::empty();
        project.write(
            "t.c",
            "#include <stdlib.h>\nint peek(char *p) { return p[4]; }\n\
             int main(void) { return peek(malloc(4)); }\n",
        );
        compile(&project, "gcc", "-g -fsanitize=address t.c -o t");

        let alone = excerpt_of(&project, "./t");
        for outcome in under_ctest(&project, "./t").into_iter().chain([alone]) {
            outcome
                .says("ERROR: AddressSanitizer: heap-buffer-overflow")
                .says(" in peek ")
                .says("t.c:3")
                .never_says("redzone")
                .never_says("Shadow");
        }
    }
}
