/**
 * Distributed locks on Redis or ZooKeeper, through the dlock agent on this host. Start at
 * {@link io.dlock.DlockClient}.
 */
package io.dlock;
