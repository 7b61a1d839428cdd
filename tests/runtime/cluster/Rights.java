// Makes users and ACLs with Kafka's own client. Arguments: the brokers, then any number of
//   "user NAME PASSWORD" and "allow NAME TYPE PATTERN RESOURCE OPERATION".

import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.resource.*;

public class Rights {
    public static void main(String[] arguments) throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            for (String argument : List.of(arguments).subList(1, arguments.length)) {
                String[] words = argument.split(" ");
                switch (words[0]) {
                    case "user" -> addUser(admin, words[1], words[2]);
                    case "allow" -> admin.createAcls(List.of(right(words))).all().get();
                    default -> throw new IllegalArgumentException(argument);
                }
            }
        }
    }

    static void addUser(Admin admin, String name, String password) throws Exception {
        for (ScramMechanism mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
            var user = new UserScramCredentialUpsertion(name, new ScramCredentialInfo(mechanism, 4096), password);
            admin.alterUserScramCredentials(List.of(user)).all().get();
        }
    }

    static AclBinding right(String[] words) {
        return new AclBinding(
            new ResourcePattern(ResourceType.valueOf(words[2]), words[4], PatternType.valueOf(words[3])),
            new AccessControlEntry("User:" + words[1], "*", AclOperation.valueOf(words[5]), AclPermissionType.ALLOW));
    }
}
