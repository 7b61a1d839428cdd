import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Keeps some topic settings to the brokers, as managed services do. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        for (String name : List.of("segment.ms", "segment.bytes", "min.insync.replicas")) {
            if (!request.topic().startsWith("__") && request.configs().containsKey(name)) {
                throw new PolicyViolationException(name + " cannot be set");
            }
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
