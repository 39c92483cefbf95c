//! Takes over the terminal, and gives it back on every way out, a panic on any thread included.

use std::io::{self, BufWriter, Stderr};
use std::panic;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::{Buffer, Cell};
use ratatui::{Frame, Terminal};

static TAKEN: AtomicBool = AtomicBool::new(false);

pub(crate) struct Screen(Terminal<CrosstermBackend<BufWriter<Stderr>>>);

impl Screen {
    pub(crate) fn take() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let screen = Self(Terminal::new(CrosstermBackend::new(BufWriter::new(io::stderr())))?);
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        execute!(io::stderr(), EnterAlternateScreen)?;
        Ok(screen)
    }

    /// With `repaint`, every cell is written again, which covers what others wrote to the terminal.
    pub(crate) fn draw(
        &mut self,
        repaint: bool,
        draw: impl FnOnce(&mut Frame<'_>),
    ) -> io::Result<()> {
        if !TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("another thread panicked"));
        }
        let drawn = self.0.draw(draw)?;
        if repaint {
            let buffer = drawn.buffer.clone();
            let unknown = Buffer::filled(buffer.area, Cell::new("\u{fffc}"));
            self.0.backend_mut().draw(unknown.diff(&buffer).into_iter())?;
            self.0.backend_mut().flush()?;
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Otherwise ratatui shows the cursor itself, and panics if stderr has gone.
        let _ = self.0.show_cursor();
        restore();
    }
}

fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // Each fails only if the terminal has gone, and then there is nothing to restore.
        let _ = execute!(io::stderr(), LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
