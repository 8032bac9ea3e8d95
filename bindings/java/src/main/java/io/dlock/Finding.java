package io.dlock;

/**
 * One line of what {@code dlock doctor} reports.
 *
 * @param backend the back end that it is about
 * @param severity whether anything is wrong
 * @param text what was found
 * @param remedy what to change; may be empty
 */
public record Finding(String backend, Severity severity, String text, String remedy) {
    /** How much a finding matters. */
    public enum Severity {
        /** As it should be. */
        OK,
        /** Locks work, but this deserves a look. */
        WARNING,
        /** Locks do not work, or a promise does not hold. */
        PROBLEM
    }
}
