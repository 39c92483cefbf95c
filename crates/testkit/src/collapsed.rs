//! Parses the collapsed export.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CollapsedFrame {
    /// Empty for a bare frame such as `<GC>`.
    pub file: String,
    pub name: String,
    pub line: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CollapsedStack {
    pub thread: Option<u64>,
    /// Outermost first.
    pub frames: Vec<CollapsedFrame>,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collapsed {
    pub stacks: Vec<CollapsedStack>,
}

impl CollapsedFrame {
    fn parse(text: &str) -> Self {
        let located = text.rsplit_once(':').and_then(|(rest, line)| {
            let (file, name) = rest.split_once(':')?;
            Some((file, name, line.parse().ok()?))
        });
        let (file, name, line) = located.unwrap_or(("", text, 0));
        Self { file: file.to_owned(), name: name.to_owned(), line }
    }
}

impl CollapsedStack {
    fn parse(line: &str) -> Self {
        let (stack, count) = line.rsplit_once(' ').expect("a line ends with its count");
        let mut parts = stack.split(';').peekable();
        let thread = parts.next_if(|part| part.starts_with("tid:"));
        Self {
            thread: thread.map(|part| part["tid:".len()..].parse().expect("a decimal thread id")),
            frames: parts.map(CollapsedFrame::parse).collect(),
            count: count.parse().expect("a decimal count"),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.frames.iter().map(|frame| frame.name.as_str()).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.frames.iter().any(|frame| frame.name == name)
    }
}

impl Collapsed {
    pub fn parse(text: &str) -> Self {
        Self { stacks: text.lines().map(CollapsedStack::parse).collect() }
    }

    pub fn count_where(&self, keep: impl Fn(&CollapsedStack) -> bool) -> u64 {
        self.stacks.iter().filter(|stack| keep(stack)).map(|stack| stack.count).sum()
    }

    pub fn total(&self) -> u64 {
        self.count_where(|_| true)
    }

    /// The samples whose stack holds a function of this name.
    pub fn count_in(&self, name: &str) -> u64 {
        self.count_where(|stack| stack.has(name))
    }
}
