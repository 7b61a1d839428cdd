import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.message.BinaryMessageDecoder;
import org.apache.avro.message.BinaryMessageEncoder;

/** Given the schemas' folder and messages in hex: prints a report in hex, then each message as JSON. */
public class AvroClient {
    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[0]);
        Schema state = new Schema.Parser().parse(folder.resolve("event.state.avsc").toFile());
        GenericRecord report = new GenericRecordBuilder(state)
            .set("scope", "shop").set("run", "from-java").set("state", "quality").set("value", 0.25).build();
        ByteBuffer encoded = new BinaryMessageEncoder<GenericRecord>(GenericData.get(), state).encode(report);
        System.out.println(HexFormat.of().formatHex(encoded.array(), 0, encoded.limit()));

        // Without a schema of its own, the decoder reads each message by the one that its header names.
        BinaryMessageDecoder<GenericRecord> decoder = new BinaryMessageDecoder<>(GenericData.get(), null);
        try (var files = Files.newDirectoryStream(folder, "record.*.avsc")) {
            for (Path file : files) {
                decoder.addSchema(new Schema.Parser().parse(file.toFile()));
            }
        }
        for (int index = 1; index < arguments.length; index++) {
            System.out.println(decoder.decode(HexFormat.of().parseHex(arguments[index])));
        }
    }
}
