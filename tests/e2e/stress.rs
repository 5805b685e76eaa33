//! Kills at random moments. `STRESS_KILLS=1000` makes it the long run.

use std::time::Instant;

use crate::support::{Dice, Held, Project, number_from_env, system};

const CONFIG: &str = "
[setup]
steps = ['helper mark begin setup + leave daemon stray']
cleanup = ['helper mark end setup']
[[gate]]
name = 'a'
steps = ['helper mark begin a + leave group stray', { run = 'helper say 7', capture = 'id' }, 'helper mark begin captured']
cleanup = ['helper mark end captured {{ captured.id }}', 'helper leave child stray + mark end a']
[[gate]]
name = 'b'
needs = []
steps = ['helper mark begin b + leave child stray']
cleanup = ['helper mark end b']
[cleanup]
steps = ['helper mark nearly', 'helper mark end run']";

fn count_with_prefix(marks: &[String], prefix: &str) -> usize {
    marks.iter().filter(|mark| mark.starts_with(prefix)).count()
}

/// Asserts that all work that began was cleaned up. A cleanup step that is killed may run twice.
fn assert_all_cleaned_up(marks: &[String]) {
    for name in marks.iter().filter_map(|mark| mark.strip_prefix("begin ")) {
        let cleanups = count_with_prefix(marks, &format!("end {name}"));
        assert!((1..=2).contains(&cleanups), "{name}: {marks:?}");
        assert_eq!(marks.last().unwrap(), "end run", "{marks:?}");
    }
}

#[test]
fn no_kill_loses_pending_cleanup_or_leaves_a_process() {
    let kills = number_from_env("STRESS_KILLS", if cfg!(windows) { 6 } else { 40 });
    let project = Project::new(CONFIG);

    let started = Instant::now();
    project.run("gate").passes();
    let whole_run = started.elapsed();
    project.take_marks();

    let mut dice = Dice(17);
    let mut landed = 0;
    let mut with_work_begun = 0;
    while landed < kills {
        let mut running = project.start("gate");

        // The moment is the input here, so this waits for time.
        std::thread::sleep(whole_run * dice.below(1000) as u32 / 1000);
        let killed_guardian = dice.below(3) == 0 && system::kill_guardian(&running);
        running.child.kill().unwrap();
        landed += usize::from(running.finish().code != Some(0));

        if killed_guardian {
            project.run("cleanup").passes();
        } else if !project.marks().is_empty() {
            project.wait_for_guardians();
        }

        project.run("cleanup").passes();

        project.all_held().into_iter().for_each(Held::assert_ends);
        let marks = project.take_marks();
        assert_all_cleaned_up(&marks);

        with_work_begun += usize::from(count_with_prefix(&marks, "begin") > 0);
        assert_eq!(
            std::fs::read_dir(project.home.join("tmp")).unwrap().count(),
            0
        );
    }

    assert!(with_work_begun > 0, "every kill came before the first step");
}
