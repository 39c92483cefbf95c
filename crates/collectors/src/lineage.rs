//! What each stack says of the user's code in it, and which samples only wait for work.

use hashbrown::HashMap;
use stackglass_model::{FrameId, FrameKind, StackId, State, Tables};

use crate::{Cell, Functions, Owner, Profile};

/// A function's name without its class, which versions before 3.11 do not give.
fn bare(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Whether a function that is not the user's runs an event loop or a server's.
pub(crate) fn is_loop(path: &str, name: &str) -> bool {
    let name = bare(name);
    matches!(name, "run_forever" | "serve_forever" | "mainloop")
        // uvloop is compiled, so these are the innermost frames of its loop.
        || (name == "run" && matches!(path, "asyncio/runners.py" | "uvloop/__init__.py"))
        || (name == "run" && path.starts_with("gunicorn/"))
}

/// Whether a function that is not the user's waits for another thread or process of the program.
fn waits_for_peer(path: &str, name: &str) -> bool {
    let waits = ["wait", "join", "get", "_wait_for_tstate_lock", "_shutdown", "_worker"];
    let modules = ["threading.py", "queue.py", "concurrent/"];
    path.starts_with("multiprocessing/")
        || (waits.contains(&bare(name)) && modules.iter().any(|start| path.starts_with(start)))
}

/// Whether a function that is not the user's is named as one that waits for something to happen.
fn is_wait(path: &str, name: &str) -> bool {
    let words = ["wait", "sleep", "select", "poll", "accept", "idle"];
    let named = bare(name).split('_').any(|word| words.contains(&word));
    named || is_loop(path, name) || waits_for_peer(path, name)
}

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    /// The stack up to the user's innermost frame. Empty when there is none.
    mine: StackId,
    /// The stack up to the innermost Python frame.
    python: StackId,
    /// What `mine` was at the innermost loop: the user's call that runs it.
    host: StackId,
    /// A library or a loop is on the stack.
    served: bool,
    /// A loop is on the stack, with none of the user's frames inside it.
    in_loop: bool,
    /// An import is on the stack.
    importing: bool,
    /// The stack is a task's own, so it does not show the loop that runs it.
    bare_task: bool,
}

/// Says for each stack of a profile where the user's own code is in it.
pub(crate) struct Lineage<'a> {
    tables: &'a Tables,
    functions: &'a Functions,
    nodes: Vec<Node>,
}

impl<'a> Lineage<'a> {
    pub(crate) fn new(tables: &'a Tables, functions: &'a Functions) -> Self {
        let all = functions.all().iter();
        let loops: Vec<_> = all.map(|it| is_loop(&it.path, tables.string(it.name))).collect();
        let mut nodes = Vec::with_capacity(tables.stack_count());
        for stack in (0..tables.stack_count()).map(StackId::from_index) {
            let mut node = Node::default();
            if let Some((parent, frame)) = tables.pop(stack) {
                node = nodes[parent.index()];
                let function = functions.get(frame);
                if function.kind == FrameKind::Python {
                    node.python = stack;
                }
                if function.owner == Owner::Mine {
                    (node.mine, node.in_loop) = (stack, false);
                } else if function.path == "multiprocessing/process.py"
                    && bare(tables.string(function.name)) == "_bootstrap"
                {
                    // A forked worker has its parent's frames beneath it, but they have no part in it.
                    node = Node { python: node.python, ..Node::default() };
                } else {
                    node.importing |= function.path.starts_with("<frozen importlib");
                    node.bare_task |= function.kind == FrameKind::Task && !node.served;
                    if loops[functions.of(frame)] {
                        (node.host, node.in_loop) = (node.mine, true);
                    }
                    node.served |= node.in_loop || function.owner == Owner::Library;
                }
            }
            nodes.push(node);
        }
        Self { tables, functions, nodes }
    }

    /// The user's innermost frame.
    pub(crate) fn mine(&self, stack: StackId) -> Option<FrameId> {
        self.tables.frames(self.nodes[stack.index()].mine).next()
    }

    /// The innermost Python frame, or else the innermost frame.
    pub(crate) fn python(&self, stack: StackId) -> Option<FrameId> {
        let python = self.tables.frames(self.nodes[stack.index()].python).next();
        python.or(self.tables.frames(stack).next())
    }

    pub(crate) fn is_importing(&self, stack: StackId) -> bool {
        self.nodes[stack.index()].importing
    }

    /// Whether the innermost Python frame is not the user's and passes `test`.
    fn ends_in(&self, stack: StackId, test: fn(&str, &str) -> bool) -> bool {
        self.python(stack).map(|frame| self.functions.get(frame)).is_some_and(|function| {
            function.owner != Owner::Mine && test(&function.path, self.tables.string(function.name))
        })
    }

    /// For each of the profile's cells, whether it only waits for work.
    pub(crate) fn idle(&self, profile: &Profile) -> Vec<bool> {
        let mut lives = vec![Life::default(); profile.threads().len()];
        // By thread and call: the time in the call itself, and in all that its loop ran.
        let (mut calls, mut loops) = (HashMap::<_, u64>::new(), HashMap::<_, u64>::new());
        for cell in profile.thread_cells() {
            let (node, life) = (self.nodes[cell.stack.index()], &mut lives[cell.thread as usize]);
            life.works |= !self.ends_in(cell.stack, is_wait);
            life.runs_mine |= node.mine != StackId::EMPTY;
            if !node.importing && !node.bare_task {
                life.time += cell.weight;
                life.awake += if cell.state == State::Blocked { 0 } else { cell.weight };
                *calls.entry((cell.thread, node.mine)).or_default() += cell.weight;
                *loops.entry((cell.thread, node.host)).or_default() += cell.weight;
            }
        }
        let workers = lives.iter().filter(|life| life.works).count();
        let any_mine = lives.iter().any(|life| life.runs_mine);

        let is_idle = |cell: &Cell| {
            let (node, life) = (self.nodes[cell.stack.index()], lives[cell.thread as usize]);
            if node.mine == StackId::EMPTY {
                let dormant = any_mine && !life.runs_mine && life.awake <= life.time / 20;
                return dormant || self.ends_in(cell.stack, is_wait);
            }
            // A call that is most of a thread's life is its main loop. A shorter one, or one in a
            // view or a test, is a delay that the user wants to see.
            let share = |times: &HashMap<_, u64>| {
                let time = times.get(&(cell.thread, node.mine)).copied().unwrap_or(0);
                time as f64 / life.time.max(1) as f64
            };
            let served = self.nodes[node.mine.index()].served;
            let runs_loop = node.in_loop && share(&loops) >= if served { 0.95 } else { 0.5 };
            let oversees = !served && workers > usize::from(life.works) && share(&calls) >= 0.5;
            (runs_loop && self.ends_in(cell.stack, is_wait))
                || (oversees && self.ends_in(cell.stack, waits_for_peer))
        };
        let cells = profile.cells().iter();
        cells.map(|cell| cell.state == State::Blocked && !cell.suspended && is_idle(cell)).collect()
    }
}

#[derive(Clone, Copy, Default)]
struct Life {
    /// Without imports, which can be most of a short run.
    time: u64,
    /// The time not blocked.
    awake: u64,
    /// It was seen outside a wait.
    works: bool,
    runs_mine: bool,
}

/// For each of [`Profile::cells`], whether it only waits for work: a pool's spare thread, an event
/// loop with nothing to do, a server between requests, or a main thread that joins the others.
pub fn idle_cells(profile: &Profile, functions: &Functions) -> Vec<bool> {
    Lineage::new(profile.tables(), functions).idle(profile)
}

/// The frame that answers for a stack: the user's innermost one within the current task or
/// callback, or else the innermost Python frame.
pub(crate) fn culprit(tables: &Tables, stack: StackId) -> StackId {
    let mut innermost = None;
    let mut rest = stack;
    while let Some((parent, frame)) = tables.pop(rest) {
        let frame = tables.frame(frame);
        if frame.kind == FrameKind::Python {
            let function = crate::functions::describe(tables, frame);
            if function.owner == Owner::Mine {
                return rest;
            }
            innermost.get_or_insert(rest);
            if is_loop(&function.path, tables.string(frame.name)) {
                break;
            }
        } else if frame.kind == FrameKind::Task {
            break;
        }
        rest = parent;
    }
    innermost.unwrap_or(stack)
}
