import java.io.File;
import org.apache.zookeeper.server.ZKDatabase;
import org.apache.zookeeper.server.persistence.FileTxnSnapLog;

/** Sets a node's child counter in a stopped server's data: FOLDER PATH COUNTER. */
public final class WindSequence {
    private WindSequence() {
    }

    public static void main(String[] arguments) throws Exception {
        File folder = new File(arguments[0]);
        FileTxnSnapLog files = new FileTxnSnapLog(folder, folder);
        ZKDatabase database = new ZKDatabase(files);
        long zxid = database.loadDataBase();
        database.getDataTree().setCversionPzxid(arguments[1], Integer.parseInt(arguments[2]), zxid);
        files.save(database.getDataTree(), database.getSessionWithTimeOuts(), true);
        files.close();
    }
}
