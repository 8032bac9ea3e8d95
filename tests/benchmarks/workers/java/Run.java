/** The settings of one run. */
record Run(String kind, String prefix, int names, int skew, int width, int writeEvery, int permits,
        int cycles, long holdNanos, boolean keep, boolean unconfirmed) {
    Run(Command given) {
        this(given.text("kind"), given.text("prefix"), given.number("names"), given.number("skew"),
                given.number("width"), given.number("write_every"), given.number("permits"),
                given.number("cycles"), 1000L * given.number("hold_us"), given.number("keep") == 1,
                given.number("unconfirmed") == 1);
    }
}
