//! The time that a request's task or greenlet waits, and the work of its children and of pools.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use serde_json::Value;
use stackglass_testkit::{
    Collapsed, Python, RequestRow, Server, Target, request, request_rows, succeed, testdata,
    wait_until,
};

use crate::support::{Run, STACKGLASS, Times, assert_timing, for_each_release, row};

const UVICORN: &str = "-m uvicorn --port PORT --log-level error --lifespan off";
const GEVENT: &str = "-m gunicorn --bind 127.0.0.1:PORT -k gevent awaiting_greenlets:app";

/// A server of `awaited.py`'s routes, and how it spells their parameter.
struct App<'a> {
    words: &'a str,
    parameter: &'a str,
    /// Besides those that all have.
    routes: &'a [&'a str],
}

/// Each route, the function that has its time, and how that time is spent.
type Spent = (&'static str, &'static str, fn(&RequestRow) -> f64);
const SPENT: [Spent; 6] = [
    ("stream", "call_backend", |row| row.awaiting),
    ("slow", "call_backend", |row| row.awaiting),
    ("fan", "ask_replica", |row| row.awaiting),
    ("child", "burn", |row| row.running + row.gil_wait),
    ("executor", "build_report", |row| row.blocked),
    ("sync", "build_report", |row| row.blocked),
];

/// Asks for a path twice at once and then once more, or else three times in a row.
fn thrice(server: &Server, path: &str, overlaps: bool) -> Vec<f64> {
    let port = server.port;
    let get = || {
        let reply = request(port, "GET", path);
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        // Django cleans up after it has answered, and that must not wait behind the next view.
        request(port, "GET", "/warm/0");
        reply.seconds
    };
    let first = std::thread::scope(|scope| match overlaps {
        true => [scope.spawn(get), scope.spawn(get)]
            .map(|client| client.join().expect("it was answered")),
        false => [get(), get()],
    });
    [first.as_slice(), &[get()]].concat()
}

/// A request lasts between the time of its view and that of the client or the server. These agree
/// on a quiet machine. On a busy one, it also waits to be read, and for a thread to clean up after it.
#[track_caller]
fn assert_between(row: &RequestRow, (ledger, view): (&Times, &str), at_client: &[f64]) {
    let sum = |name: &str| ledger.get(name).map(|times| times.iter().sum::<f64>());
    let least = sum(view).expect("the view has run");
    let most = sum(&format!("all of {view}")).unwrap_or(0.0).max(at_client.iter().sum());
    assert_timing(
        (0.9 * least..1.1 * most).contains(&row.total),
        format_args!("{least} to {most} s: {row:#?}"),
    );
    assert_eq!(row.count, at_client.len() as u64, "{row:#?}");
}

fn assert_routes(app: &App<'_>) {
    for_each_release(|python| {
        let run = Run::new(python);
        let server = run.serve("", app.words);
        assert_eq!(server.get("/warm/0").status, 200);
        let has =
            |name: &str| ["slow", "fan", "child"].contains(&name) || app.routes.contains(&name);
        let spent: Vec<_> = SPENT.into_iter().filter(|(name, ..)| has(name)).collect();
        let label = |name: &str| format!("GET /{name}/{}", app.parameter);
        // A request that finds the loop held waits in the socket, where no frame has it.
        let visit = |&(name, ..): &Spent| {
            (label(name), thrice(&server, &format!("/{name}/1"), ["slow", "fan"].contains(&name)))
        };
        let times: Times = spent.iter().map(visit).collect();
        interleave(&server);
        drop(server);

        let (rows, ledger) = (run.rows(), run.ledger());
        for (name, function, part) in spent {
            assert_between(row(&rows, &label(name)), (&ledger, name), &times[&label(name)]);
            let alone = request_rows(&run.replay(&["--where", &format!("route=GET /{name}/*")]));
            let in_view: f64 = ledger[name].iter().sum();
            assert_timing(
                part(&alone[0]) > 0.8 * in_view,
                format_args!("{}: {alone:#?}", python.build),
            );
            assert!(alone[0].notes.contains(function), "{}: {alone:#?}", python.build);
        }
        let has_heartbeat = rows.iter().any(|row| row.notes.contains("heartbeat"));
        assert!(!has_heartbeat, "a background task is no request's: {rows:#?}");
        assert_no_wait_is_exported(&run, "ask_replica");
        assert_sides_apart(&run, python);
    });
}

/// An export has just the samples of threads in a function that does nothing but await, and those are few.
fn assert_no_wait_is_exported(run: &Run<'_>, function: &str) {
    let (mut of_threads, mut waits) = (0, 0);
    run.for_each_sample(|sample, _, names| {
        if names.contains(&function) {
            *if sample.is_awaiting() { &mut waits } else { &mut of_threads } += 1;
        }
    });
    let (plain, by_route) = (run.replay(&["--collapsed", "-o", "-"]), run.by("route"));
    assert!(waits > 0);
    assert_eq!(Collapsed::parse(&plain).count_in(function), of_threads);
    assert_eq!(by_route.count_in(function), of_threads);
    let stacks: Vec<_> = plain.lines().filter(|line| line.contains(function)).collect();
    assert_timing(of_threads < 50, format_args!("{stacks:#?}"));
}

/// Each side has two clients, so each loop has requests of both at any time.
fn interleave(server: &Server) {
    std::thread::scope(|scope| {
        for path in ["/left/1", "/right/1", "/left/2", "/right/2"] {
            let port = server.port;
            scope.spawn(move || {
                (0..25).for_each(|_| assert_eq!(request(port, "GET", path).status, 200))
            });
        }
    });
}

/// No sample has a function of one side under the other's route, and no request has both routes.
fn assert_sides_apart(run: &Run<'_>, python: &Python) {
    let (mut children, mut routes) = (HashSet::new(), HashMap::new());
    run.for_each_sample(|sample, route, names| {
        for side in ["left", "right"].into_iter().filter(|_| !route.is_empty()) {
            if names.iter().any(|name| name.starts_with(&format!("{side}_"))) {
                assert!(route.contains(side), "{}: {route} has {names:?}", python.build);
                let first = routes.entry(sample.request).or_insert(side);
                assert_eq!(*first, side, "{:?} has both routes", sample.request);
                let is_child = names.iter().any(|name| name.ends_with("_child"));
                children.extend(is_child.then_some((side, sample.is_awaiting())));
            }
        }
    });
    // A child runs for a millisecond, and a profiler that shares the server's core may meet none.
    assert_timing(children.len() == 4, format_args!("{}: {children:?}", python.build));
}

#[test]
fn fastapi_on_uvloop_has_its_awaits_its_children_and_its_sync_views() {
    let words = &format!("{UVICORN} --loop uvloop awaiting_fastapi:plain");
    assert_routes(&App { words, parameter: "{id}", routes: &["executor", "sync"] });
}

#[test]
fn fastapi_has_them_behind_a_middleware_that_runs_the_view_in_a_child() {
    let words = &format!("{UVICORN} --loop asyncio awaiting_fastapi:wrapped");
    assert_routes(&App { words, parameter: "{id}", routes: &["stream", "sync"] });
}

#[test]
fn django_has_them_under_asgi() {
    let words = &format!("{UVICORN} --loop asyncio awaiting_django:app");
    assert_routes(&App { words, parameter: "<int:id>", routes: &["sync"] });
}

#[test]
fn django_has_them_behind_a_sync_middleware() {
    let words = &format!("{UVICORN} --loop uvloop awaiting_django:behind_sync");
    assert_routes(&App { words, parameter: "<int:id>", routes: &["sync"] });
}

#[test]
fn aiohttp_has_them() {
    assert_routes(&App {
        words: "awaiting_aiohttp.py PORT",
        parameter: "{id}",
        routes: &["executor"],
    });
}

#[test]
fn flask_has_them_on_gevent() {
    assert_routes(&App { words: GEVENT, parameter: "<int:id>", routes: &[] });
}

#[test]
fn flask_has_them_on_eventlet() {
    assert_routes(&App { words: "awaiting_greenlets.py PORT", parameter: "<int:id>", routes: &[] });
}

#[test]
fn a_task_keeps_its_request_in_the_greenlets_of_sqlalchemy() {
    for_each_release(|python| {
        let run = Run::new(python);
        let server = run.serve("", &format!("{UVICORN} awaiting_sqlalchemy:app"));
        server.get("/warm/0");
        let seconds = server.get("/rows/1").seconds;
        drop(server);
        let rows = run.rows();
        let row = row(&rows, "GET /rows/{id}");
        assert_between(row, (&run.ledger(), "rows"), &[seconds]);
        assert!(row.running > 0.25 && row.awaiting > 0.25, "{row:#?}");
    });
}

fn waiters(python: &Python, arguments: &[&str]) -> Target {
    Target::ready(python.command().arg(testdata("programs/bench/waiters.py")).args(arguments))
}

#[test]
fn every_request_of_a_crowd_that_was_there_first_is_counted_for_the_whole_run() {
    for_each_release(|python| {
        for kind in ["tasks", "greenlets"] {
            let target = waiters(python, &[kind, "300", "2"]);
            for flags in [&[][..], &["--async-aware", "--async-mode", "all"]] {
                let mut attach = Command::new(STACKGLASS);
                attach.args(["attach", "-r", "200", "-d", "1", &target.pid().to_string()]);
                // On a busy machine the run may be over before all have been read.
                wait_until("every request has the whole run", || {
                    let mut command = Command::new(STACKGLASS);
                    let rows = request_rows(&succeed(command.args(attach.get_args()).args(flags)));
                    let poll = row(&rows, "GET /poll");
                    assert!(
                        poll.count <= 300 && poll.longest < 1.05,
                        "{kind} {flags:?}: {rows:#?}"
                    );
                    (poll.count == 300 && poll.awaiting > 270.0).then_some(())
                });
            }
        }
    });
}

#[test]
fn dump_says_what_each_task_and_greenlet_is_serving() {
    for_each_release(|python| {
        for (kind, title) in [("tasks", "2 tasks (suspended"), ("greenlets", "Greenlet \"main\"")] {
            let target = waiters(python, &[kind, "2", "0"]);
            let dump = |flags: &[&str]| {
                succeed(
                    Command::new(STACKGLASS).arg("dump").args(flags).arg(target.pid().to_string()),
                )
            };
            let serving = |process: &Value, list: &str| {
                let items = process[list].as_array().into_iter().flatten();
                let routes = items.filter_map(|item| item["labels"]["route"].as_str());
                routes.map(str::to_owned).collect::<Vec<_>>()
            };
            let read = |flags: &[&str]| {
                let json: Value =
                    serde_json::from_str(&dump(&[&["--json"], flags].concat())).unwrap();
                ["tasks", "threads"].map(|list| serving(&json["processes"][0], list))
            };
            let expected: [&[&str]; 2] = match kind {
                "tasks" => [&["GET /poll", "GET /poll", "GET /report"], &["GET /report"]],
                _ => [&["GET /poll", "GET /poll"], &[]],
            };
            wait_until("every request is waiting", || (read(&[]) == expected).then_some(()));
            assert_eq!(read(&["--async-aware"]), expected);
            assert_eq!(read(&["--async-aware", "--no-labels"]), [[""; 0]; 2]);
            let text = dump(&[]);
            assert!(text.contains(title) && text.contains("Serving route GET /poll"), "{text}");
        }
    });
}
