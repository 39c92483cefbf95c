//! The Rust end of a stack that crosses three languages.

mod idle {
    #[inline(never)]
    pub fn forever() {
        println!("ready");
        loop {
            std::thread::park();
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn rest() {
    idle::forever();
}
