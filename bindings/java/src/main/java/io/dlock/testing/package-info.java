/** Help for testing code that takes locks. It needs JUnit 5 and the {@code dlock} program. */
package io.dlock.testing;
