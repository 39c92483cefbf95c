//! Which native frames are the interpreter's own, and say nothing that the Python frames do not.

use stackglass_native::NativeFrame;
use stackglass_process::Address;

/// Work that is worth a name although it is compiled into the interpreter.
const BUILT_IN_WORK: [&str; 19] = [
    "_io_",
    "_json_",
    "_pickle_",
    "_sre_",
    "sre_",
    "binascii_",
    "gc_collect",
    "list_sort",
    "math_",
    "os_",
    "select_",
    "sock_",
    "take_gil",
    "time_sleep",
    "zlib_",
    "bytes_decode",
    "unicode_encode",
    "lock_PyThread_acquire_lock",
    "marshal_",
];

/// Cython's helpers, and the trampolines of `python -X perf`.
const GLUE: [&str; 2] = ["__Pyx_", "py::"];

pub(super) fn is_eval_loop(frame: &NativeFrame) -> bool {
    frame.symbol.name() == Some("_PyEval_EvalFrameDefault")
}

/// In a tail-calling build, each instruction is a function that the eval loop's frame calls.
pub(super) fn is_instruction(frame: &NativeFrame) -> bool {
    frame.symbol.name().is_some_and(|name| name.starts_with("_TAIL_CALL_"))
}

pub(super) fn is_hidden(frame: &NativeFrame, interpreter: Option<Address>) -> bool {
    let name = frame.symbol.name().unwrap_or_default();
    if interpreter.is_none() || frame.image != interpreter {
        return GLUE.iter().any(|prefix| name.starts_with(prefix));
    }
    // CPython is C, so a scoped name belongs to a program that has it linked in.
    !name.contains("::") && !BUILT_IN_WORK.iter().any(|prefix| name.starts_with(prefix))
}

/// Of the frames outside all Python code, those of a program that embeds the interpreter.
pub(super) fn embedder(outer: &[NativeFrame]) -> &[NativeFrame] {
    if outer.iter().any(is_python_main) {
        return &[];
    }
    let starts_thread = |frame: &&NativeFrame| {
        let file = frame.symbol.library().rsplit('/').next().unwrap_or_default();
        let runtime = ["libc.", "libc-", "libpthread", "ld-"].iter().any(|it| file.starts_with(it));
        runtime || frame.symbol.name() == Some("_start")
    };
    &outer[..outer.len() - outer.iter().rev().take_while(starts_thread).count()]
}

/// The base of the interpreter's image, as far as a stack itself tells.
pub(super) fn interpreter_in(frames: &[NativeFrame]) -> Option<Address> {
    frames.iter().find(|frame| is_python_main(frame) || is_eval_loop(frame))?.image
}

/// Whether to show a frame of a stack that has no Python frames. An interpreter that is starting or
/// stopping is told by its `Py_` functions.
pub(super) fn stands_alone(frame: &NativeFrame, interpreter: Option<Address>) -> bool {
    !is_hidden(frame, interpreter) || frame.symbol.name().is_some_and(|it| it.starts_with("Py_"))
}

fn is_python_main(frame: &NativeFrame) -> bool {
    matches!(frame.symbol.name(), Some("Py_RunMain" | "Py_BytesMain" | "Py_Main"))
}
