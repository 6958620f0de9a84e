// Three Netty servers, and Netty clients that call them through config/examples/rpc-gateway.yaml.
//   java RpcPeers.java GATEWAY_PORT ORDERS_PORT ORDERS_PORT USERS_PORT
import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.*;
import io.netty.channel.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.*;
import io.netty.handler.codec.*;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.util.*;
import java.util.concurrent.*;

public class RpcPeers {
  static final int CALL = 0, RESULT = 1, ERROR = 2, PING = 3, PONG = 4;
  static final int CLIENTS = 4, CALLS = 100;
  static final String[] SERVICES = {"shop.Orders", "shop.Users", "shop.Sessions", "shop.Orders2"};
  static final String[] OWNERS = {"orders", "users", "users", null};
  static final EventLoopGroup loop = new NioEventLoopGroup(1, new DefaultThreadFactory("loop", true));

  interface Receiver {
    void receive(Channel channel, long id, int kind, ByteBuf rest);
  }

  static ChannelHandler pipeline(Receiver receiver) {
    return new ChannelInitializer<Channel>() {
      @Override protected void initChannel(Channel channel) {
        channel.pipeline().addLast(new LengthFieldBasedFrameDecoder(1048576, 0, 4, 0, 4), new LengthFieldPrepender(4),
            new SimpleChannelInboundHandler<ByteBuf>() {
              @Override protected void channelRead0(ChannelHandlerContext context, ByteBuf message) {
                receiver.receive(channel, message.readLong(), message.readByte(), message);
              }
            });
      }
    };
  }

  static ByteBuf message(long id, int kind) { return Unpooled.buffer().writeLong(id).writeByte(kind); }

  // Each result waits for up to 5 ms, so that they overtake each other.
  static void serve(String name, String port) throws Exception {
    new ServerBootstrap().group(loop).channel(NioServerSocketChannel.class)
        .childHandler(pipeline((channel, id, kind, rest) -> {
          if (kind == PING) {
            channel.writeAndFlush(message(id, PONG));
            return;
          }
          String service = rest.readCharSequence(rest.readUnsignedShort(), UTF_8).toString();
          String result = name + " ran " + service + " " + rest.toString(UTF_8);
          loop.schedule(() -> channel.writeAndFlush(message(id, RESULT).writeBytes(result.getBytes(UTF_8))),
              Math.floorMod(result.hashCode(), 5000), TimeUnit.MICROSECONDS);
        }))
        .bind("127.0.0.1", Integer.parseInt(port)).sync();
  }

  public static void main(String[] ports) throws Exception {
    serve("orders", ports[1]);
    serve("orders", ports[2]);
    serve("users", ports[3]);

    BlockingQueue<String> answers = new LinkedBlockingQueue<>();
    Set<String> expected = new HashSet<>();
    for (int number = 0; number < CLIENTS; number++) {
      String client = "client " + number;
      Channel channel = new Bootstrap().group(loop).channel(NioSocketChannel.class)
          .handler(pipeline((from, id, kind, rest) ->
              answers.add(client + " " + id + " " + kind + " " + rest.toString(UTF_8))))
          .connect("127.0.0.1", Integer.parseInt(ports[0])).sync().channel();
      for (int id = 0; id < CALLS; id++) { // every client has the same ids
        String service = SERVICES[id % SERVICES.length], owner = OWNERS[id % SERVICES.length];
        String arguments = "for " + client + ", call " + id;
        channel.writeAndFlush(
            message(id, CALL).writeShort(service.length()).writeBytes((service + arguments).getBytes(UTF_8)));
        expected.add(client + " " + id + " "
            + (owner == null ? ERROR + " no such service" : RESULT + " " + owner + " ran " + service + " " + arguments));
      }
    }
    int right = 0;
    for (int count = 0; count < CLIENTS * CALLS; count++) {
      String answer = answers.poll(15, TimeUnit.SECONDS);
      if (!expected.remove(answer)) {
        System.out.println("unexpected: " + answer);
        break;
      }
      right++;
    }
    System.out.println(right + " of " + CLIENTS * CALLS + " right");
  }
}
