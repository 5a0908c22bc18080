import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;

/**
 * Scores a posted form with Card.java, a card exported with the outputs points and reasons.
 *
 * <pre>
 * javac Card.java Service.java
 * java Service 8080
 * curl -d 'age=41&amp;income=52000&amp;...' localhost:8080/score
 * </pre>
 */
public class Service {
    public static void main(String[] arguments) throws IOException {
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0]));
        HttpServer server = HttpServer.create(address, 0);
        server.createContext("/score", Service::score);
        server.setExecutor(Executors.newFixedThreadPool(4)); // the class needs no lock
        server.start();
        System.out.println("Model " + Card.modelHash() + " is on port " + server.getAddress().getPort());
    }

    static void score(HttpExchange exchange) throws IOException {
        try {
            Map<String, String> row = new HashMap<>();
            for (String field : new String(exchange.getRequestBody().readNBytes(65_536), UTF_8).split("&")) {
                String[] parts = field.split("=", 2);
                row.put(URLDecoder.decode(parts[0], UTF_8), parts.length == 2 ? URLDecoder.decode(parts[1], UTF_8) : "");
            }
            StringBuilder answer = new StringBuilder().append(Card.points(row));
            for (String reason : Card.reasons(row)) {
                if (reason != null) answer.append('\n').append(reason);
            }
            reply(exchange, 200, answer.toString());
        } catch (IllegalArgumentException mistake) {
            reply(exchange, 400, mistake.getMessage());
        }
    }

    static void reply(HttpExchange exchange, int status, String text) throws IOException {
        byte[] body = text.getBytes(UTF_8);
        exchange.getResponseHeaders().set("Content-Type", "text/plain; charset=utf-8");
        exchange.getResponseHeaders().set("Model-Hash", Card.modelHash()); // to store with each decision
        exchange.sendResponseHeaders(status, body.length);
        try (var stream = exchange.getResponseBody()) {
            stream.write(body);
        }
    }
}
