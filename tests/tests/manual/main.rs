//! What a reader is shown holds: the demo, the manual, and the tools' own descriptions.

mod demo;
